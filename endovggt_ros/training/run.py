"""One training run, on the depth model's trainer."""

import hashlib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from endovggt_ros.data.clip import ClipRef
from endovggt_ros.data.recorded import recorded_clips
from endovggt_ros.data.simulated import simulated_clips
from endovggt_ros.data.store import Clips, ClipStore
from endovggt_ros.model.loss import losses
from endovggt_ros.model.network import EndoVGGT
from endovggt_ros.model.weights import (
    CHECKPOINT,
    VGGT,
    Record,
    from_vggt,
    load_network,
    save_network,
)
from endovggt_ros.training.config import SweepConfig
from ssle_common.errors import InputError, Say
from ssle_ros.training.fitting import Checkpoint, fit, open_state
from ssle_ros.training.state import Progress
from ssle_ros.training.trainer import Stage, Task
from ssle_ros.training.world import World

SWEEPS_PER_VALIDATION_SWEEP, RECORDINGS_PER_VALIDATION_RECORDING = 50, 10


def train(config: SweepConfig, output: Path, cache: Path, world: World, say: Say) -> None:
    """Starts the run, or resumes the one in `output`. Runs may share the folder `cache`."""
    parts = _split(config)
    say(f"{len(parts[0])} clips to train, {len(parts[1])} to validate")
    network, record = _first_network(config)
    path, clips = output / CHECKPOINT, parts[0] + parts[1]
    settings = asdict(config.schedule) | asdict(network.config)
    settings["sets"] = hashlib.sha256(" ".join(c.name for c in clips).encode()).hexdigest()[:8]
    settings["start_from"] = record.budgets
    del settings["save_seconds"]
    state = open_state(path, settings)
    training, validation = (ClipStore(part, network.config, cache, world.device) for part in parts)
    for store in (training, validation):
        store.prepare(slice(world.rank, None, world.size))
    world.wait_for_all()

    def loss(batch: Clips, _done: float = 1.0) -> dict[str, Tensor]:
        prediction = network(batch.images, batch.features)
        return losses(prediction, batch.depth, batch.cameras, batch.one_unit)

    def validate() -> float:
        # The confidence's term is unbounded, so one clip could outweigh all the others.
        terms = (loss(batch) for batch in validation.whole())
        return float(np.mean([float(each["camera"] + each["depth"].sqrt()) for each in terms]))

    def save(weights: EndoVGGT, budget: str, _progress: Progress) -> None:
        seen = sorted({*record.seen, *(clip.origin for clip in clips)})
        save_network(weights, Record([*record.budgets, budget], seen), path)

    stage = Stage("endovggt", 1.0, [network], loss)
    task = Task(network, [stage], len(training), training.batch, validate)
    kept = Checkpoint(path, save, lambda: load_network(str(path))[0])
    fit(task, config.schedule, world, state, kept, bool(config.start_from), say)


def _split(config: SweepConfig) -> tuple[list[ClipRef], list[ClipRef]]:
    """Whole sweeps and whole recordings go to training or to validation."""
    recorded = [
        clip
        for folder in config.sets
        for clip in recorded_clips(Path(folder), config.frames, config.frame_step)
    ]
    origins = sorted({clip.origin for clip in recorded})
    held = set(origins[1::RECORDINGS_PER_VALIDATION_RECORDING])
    training, validation = (
        [c for c in recorded if (c.origin in held) == side] for side in (False, True)
    )
    if count := config.simulated_sweeps:
        seeds = range(count + count // SWEEPS_PER_VALIDATION_SWEEP + 1)
        simulated = simulated_clips(seeds, config.frames, config.stripes_share)
        training, validation = training + simulated[:count], validation + simulated[count:]
    if not validation:
        raise InputError(
            f"{config.sets[0]}: one recording cannot both train and validate; "
            "add one that starts with another image"
        )
    return training, validation


def _first_network(config: SweepConfig) -> tuple[EndoVGGT, Record]:
    torch.manual_seed(config.schedule.seed)
    if not config.start_from:
        return EndoVGGT(config.new_network()), Record()
    if config.start_from == VGGT:
        return from_vggt(config.new_network()), Record(["VGGT's own"])
    return load_network(config.start_from, config.network.get("backbone", ""))
