"""The training loop, for any network: stages, mixed precision, several processes, resuming."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from ssle_common.errors import InputError, WorkError
from ssle_ros.depth.model.layers import Quantiser
from ssle_ros.training.config import Schedule
from ssle_ros.training.muon import Muon
from ssle_ros.training.state import SavedState
from ssle_ros.training.world import World

MUON_RATE_FACTOR = 3.3
MAX_GRADIENT_NORM = 3.0
LOG_STEPS = 10
BAR = "{l_bar}{bar}| {remaining}{postfix}"
MAX_REVIVAL_STEPS = 100
"""A code is dead after this many steps unused, or after a tenth of a shorter stage."""


@dataclass(frozen=True)
class Stage:
    name: str
    length: float
    """Its steps and its minutes, relative to the other stages'. The last stage has 1."""
    trained: list[nn.Module]
    """All else is frozen."""
    loss: Callable[[Any, float], dict[str, Tensor]]
    """From a batch and the share of the stage that is done: the terms to add up."""


@dataclass(frozen=True)
class Task:
    network: nn.Module
    stages: list[Stage]
    frames: int
    """In an epoch."""
    batch: Callable[[np.random.Generator, int], Any]
    """Draws this many training frames, on the device."""
    validate: Callable[[], float]
    """Lower is better."""


class Trainer:
    """A step depends only on the seed and its number, so a resumed run goes on as if unbroken."""

    def __init__(
        self,
        task: Task,
        schedule: Schedule,
        world: World,
        state: SavedState,
        keep_best: Callable[[], None],
    ) -> None:
        """`keep_best` is called, in the first process, whenever validation reaches a new best."""
        if schedule.batch % world.size:
            raise InputError(
                f"a batch of {schedule.batch} does not split over {world.size} processes"
            )
        self._task, self._schedule, self._world, self._state = task, schedule, world, state
        self._keep_best, self._epoch_steps = keep_best, math.ceil(task.frames / schedule.batch)
        self._dtype = world.dtype(schedule.precision)
        self._scaler = torch.GradScaler(world.device_type, enabled=self._dtype == torch.float16)
        self.progress = state.restore_network(task.network)

    @property
    def finished(self) -> bool:
        return self.progress.stage == len(self._task.stages)

    def run(self, log_folder: Path, trained_before: bool) -> None:
        """A network that was trained before must beat its own first weights."""
        progress, first = self.progress, self._world.first
        if not progress.total_steps:
            self._save([])
            if trained_before and first:
                self._validate()
        log = SummaryWriter(log_folder, purge_step=progress.total_steps + 1) if first else None
        for stage in self._task.stages[progress.stage :]:
            self._run_stage(stage, log)
            progress.next_stage()
            self._save([])
        if log:
            log.close()

    def _run_stage(self, stage: Stage, log: SummaryWriter | None) -> None:
        progress, schedule, network = self.progress, self._schedule, self._task.network
        optimisers = _optimisers(network, _thaw(network, stage), schedule)
        self._state.restore_optimisers(optimisers)
        objective: nn.Module = _Objective(network, stage)
        if self._world.size > 1:
            objective = DistributedDataParallel(objective)
        steps = stage.length * (schedule.steps or schedule.epochs * self._epoch_steps)
        lengths = sum(each.length for each in self._task.stages)
        seconds = 60 * (schedule.minutes or math.inf) * stage.length / lengths

        saved_s = time.monotonic()
        bar = tqdm(None, stage.name, 1, bar_format=BAR, disable=None if log else True)
        while progress.done < 1:
            start_s, done_before = time.monotonic(), progress.done
            scalars = self._step(objective, optimisers)
            progress.count_step(time.monotonic() - start_s, schedule.batch)
            done = max(progress.step / steps, progress.stage_seconds / seconds)
            progress.done = self._world.agree(min(done, 1))

            tenth_passed = int(10 * progress.done) > int(10 * done_before)
            if tenth_passed or progress.step % MAX_REVIVAL_STEPS == 0:
                scalars |= self._revive_codes()
            epoch_over = progress.step % self._epoch_steps == 0 or progress.done == 1
            if log and epoch_over and stage is self._task.stages[-1]:
                scalars["validation"] = self._validate()
                _thaw(network, stage)
            if log and (progress.step % LOG_STEPS == 0 or tenth_passed or epoch_over):
                for name, value in scalars.items():
                    log.add_scalar(f"{stage.name}/{name}", value, progress.total_steps)
                bar.set_postfix(scalars, refresh=False)
                bar.update(progress.done - bar.n)
            if time.monotonic() - saved_s > schedule.save_seconds:
                self._save(optimisers)
                saved_s = time.monotonic()
        bar.close()

    def _step(self, objective: nn.Module, optimisers: list[torch.optim.Optimizer]) -> dict:
        progress, schedule, world = self.progress, self._schedule, self._world
        rng = np.random.default_rng((schedule.seed, progress.stage, progress.step, world.rank))
        batch = self._task.batch(rng, schedule.batch // world.size)
        with torch.autocast(world.device_type, self._dtype, self._dtype != torch.float32):
            terms = objective(batch, progress.done)
        scalars = {name: term.item() for name, term in terms.items()}
        if not math.isfinite(sum(scalars.values())):
            raise WorkError(f"the loss is {scalars} at step {progress.step}: lower learning_rate")

        objective.zero_grad()
        self._scaler.scale(torch.stack(list(terms.values())).sum()).backward()
        for optimiser in optimisers:
            self._scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(objective.parameters(), MAX_GRADIENT_NORM)
        pace = schedule.pace(progress.step, progress.done)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = optimiser.defaults["lr"] * pace
            self._scaler.step(optimiser)
        self._scaler.update()
        return scalars | {"learning_rate": schedule.learning_rate * pace}

    def _revive_codes(self) -> dict[str, float]:
        usage = {}
        for name, module in self._task.network.named_modules():
            if isinstance(module, Quantiser) and module.training and module.codebook is not None:
                usage[name] = module.revive()
                self._world.share(module.codebook.data)
        self.progress.codebook_usage |= usage
        return {f"{name}_usage": share for name, share in usage.items()}

    def _validate(self) -> float:
        self._task.network.eval()
        with torch.no_grad():
            score = self._task.validate()
        if self.progress.best is None or score < self.progress.best:
            self.progress.best, self.progress.best_step = score, self.progress.total_steps
            self._keep_best()
        return score

    def _save(self, optimisers: list[torch.optim.Optimizer]) -> None:
        if self._world.first:
            self._state.save(self._task.network, optimisers, self.progress)


class _Objective(nn.Module):
    """A stage's loss as one forward pass, which `DistributedDataParallel` needs."""

    def __init__(self, network: nn.Module, stage: Stage) -> None:
        super().__init__()
        self.network, self.forward = network, stage.loss


def _thaw(network: nn.Module, stage: Stage) -> list[nn.Parameter]:
    """Freeze all that the stage does not train, batch statistics included; return the rest."""
    network.eval().requires_grad_(False)
    for part in stage.trained:
        part.train().requires_grad_(True)
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def _optimisers(
    network: nn.Module, parameters: list[nn.Parameter], schedule: Schedule
) -> list[torch.optim.Optimizer]:
    rate = schedule.learning_rate
    # Muon suits hidden layers: those with more outputs than any head has.
    hidden = {m.weight for m in network.modules() if type(m) is nn.Conv2d and m.out_channels > 4}
    hidden |= {
        m.weight for m in network.modules() if type(m) is nn.Linear and min(m.weight.shape) > 9
    }
    if schedule.optimiser == "adam" or hidden.isdisjoint(parameters):
        return [torch.optim.Adam(parameters, rate)]
    return [
        torch.optim.Adam([p for p in parameters if p not in hidden], rate, betas=(0.9, 0.99)),
        Muon([p for p in parameters if p in hidden], MUON_RATE_FACTOR * rate),
    ]
