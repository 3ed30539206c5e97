"""A run's folder: it holds the best checkpoint, and the state from which the run resumes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ssle_common.errors import InputError, Say
from ssle_common.files import make_folder
from ssle_ros.training.config import Schedule
from ssle_ros.training.state import Progress, SavedState
from ssle_ros.training.trainer import Task, Trainer
from ssle_ros.training.world import World

STATE = "state.safetensors"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    save: Callable[[Any, str, Progress], None]
    """Takes the network, its training budget in words, and the progress."""
    load: Callable[[], Any]


def open_state(checkpoint: Path, settings: dict[str, Any]) -> SavedState:
    """Raises `InputError` if the folder holds anything but a run with these settings."""
    if checkpoint.exists() and not checkpoint.with_name(STATE).exists():
        raise InputError(f"{checkpoint}: exists, and is left as it is; choose another folder")
    return SavedState(checkpoint.with_name(STATE), settings)


def fit(
    task: Task,
    schedule: Schedule,
    world: World,
    state: SavedState,
    checkpoint: Checkpoint,
    trained_before: bool,
    say: Say,
) -> None:
    """Start the run or resume it, and leave the weights that validated best."""

    def keep(network: torch.nn.Module = task.network) -> None:
        checkpoint.save(network, _budget(progress, task, world), progress)

    task.network.to(world.device)
    trainer, output = Trainer(task, schedule, world, state, keep), checkpoint.path.parent
    progress = trainer.progress
    if not checkpoint.path.exists():
        progress.best = None
    elif trainer.finished:
        say(f"{output}: this run has already finished")
        return
    if progress.total_steps:
        say(f"{output}: resuming after step {progress.total_steps}")
    make_folder(output)
    trainer.run(output / "tensorboard", trained_before)
    if world.first:
        # The weights are those that validated best, but the budget is the whole run's.
        keep(checkpoint.load() if checkpoint.path.exists() else task.network)
    say(f"{checkpoint.path}: {_budget(progress, task, world)}")
    if progress.best is not None:
        when = f"at step {progress.best_step}" if progress.best_step else "at the start, unchanged"
        say(f"its weights are those that validated best, with {progress.best:.4g} {when}")
    for name, share in progress.codebook_usage.items():
        say(f"{name}: {share:.0%} of its codes are in use")


def _budget(progress: Progress, task: Task, world: World) -> str:
    hardware = f"{world.size * torch.get_num_threads()} × CPU thread"
    if world.device_type == "cuda":
        hardware = f"{world.size} × {torch.cuda.get_device_name(world.device)}"
    return (
        f"{progress.total_steps} steps, {progress.total_frames / task.frames:.3g} epochs, "
        f"{progress.total_seconds / 60:.1f} min on {hardware}"
    )
