"""One training run: from a config to a folder with the best checkpoint."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path

import torch

from ssle_common.errors import InputError, Say
from ssle_common.rig import rig_digest
from ssle_ros.depth.model.direct import ImageNetwork
from ssle_ros.depth.model.network import NetworkConfig, PhaseNetwork
from ssle_ros.reference.pairs import PairSet, load_pairs
from ssle_ros.training.batches import Cells, Source
from ssle_ros.training.checkpoint import (
    CHECKPOINT,
    History,
    Network,
    build_network,
    checkpoint_path,
    load_checkpoint,
    save_checkpoint,
)
from ssle_ros.training.config import TrainConfig
from ssle_ros.training.fitting import Checkpoint, fit, open_state
from ssle_ros.training.paper_task import paper_task
from ssle_ros.training.phase_task import phase_task
from ssle_ros.training.recorded import RecordedFrames, as_cells, as_images
from ssle_ros.training.simulated import SimulatedScenes
from ssle_ros.training.state import Progress
from ssle_ros.training.trainer import Task
from ssle_ros.training.world import World

RIGS_PER_VALIDATION_RIG = 100
RANGE_MARGINS = (0.8, 1.2)
"""A regressed depth can leave the working range by this much, and so read as outside it."""


def train(config: TrainConfig, output: Path, world: World, say: Say) -> None:
    """Starts the run, or resumes the one in `output`. All data is checked first."""
    checkpoint = output / CHECKPOINT
    network, history = _first_network(config)
    sets = [load_pairs(Path(folder), None, say) for folder in config.sets]
    history = replace(history, seen=sorted({*history.seen, *_seen(sets, say)}))
    state = open_state(checkpoint, _settings(config, network, sets))
    if isinstance(network, PhaseNetwork):
        task = _phase_task(network, config, sets, output, world)
    else:
        task = _paper_task(network, config, sets, world)
        history = replace(history, rig=rig_digest(sets[0].rig))

    def save(weights: Network, budget: str, progress: Progress) -> None:
        budgets = [*history.budgets, budget]
        record = replace(history, budgets=budgets, codebook_usage=progress.codebook_usage)
        save_checkpoint(weights, record, checkpoint)

    kept = Checkpoint(checkpoint, save, lambda: load_checkpoint(checkpoint)[0])
    fit(task, config.schedule, world, state, kept, bool(config.start_from), say)


def _seen(sets: list[PairSet], say: Say) -> set[str]:
    """The marks of what training and validation will see. Refuses a frame in two parts."""
    seen, first_place = set[str](), dict[str, tuple[int, str]]()
    for each in sets:
        training, validation, test = parts = each.split()
        counts = f"{len(training)} to train, {len(validation)} to validate, {len(test)} to test"
        say(f"{each.folder}: frames by scene: {counts}")
        seen.update(mark for pair in training + validation for mark in each.marks(pair))
        for number, part in enumerate(parts):
            for pair in part:
                here = f"{each.folder}: {pair.name}"
                other_number, there = first_place.setdefault(pair.digest, (number, here))
                if other_number != number:
                    raise InputError(f"{here} is a copy of {there}, across the split; remove one")
    return seen


def _settings(config: TrainConfig, network: Network, sets: list[PairSet]) -> dict[str, object]:
    """All that a resumed run must share with its start. Moving a file changes none of it."""
    data, start = hashlib.sha256(), hashlib.sha256()
    for each in sets:
        data.update(rig_digest(each.rig).encode())
        for pair in each.pairs:
            data.update(f"{pair.scene} {pair.digest}".encode() + pair.depth_m.tobytes())
    if config.start_from:
        start.update(checkpoint_path(config.start_from).read_bytes())
    settings = asdict(config) | asdict(config.schedule) | asdict(network.config)
    del settings["schedule"], settings["network"], settings["save_seconds"]
    return settings | {"sets": data.hexdigest()[:8], "start_from": start.hexdigest()[:8]}


def _first_network(config: TrainConfig) -> tuple[Network, History]:
    torch.manual_seed(config.schedule.seed)
    if not config.start_from:
        return build_network(config.network or NetworkConfig()), History()
    network, history = load_checkpoint(checkpoint_path(config.start_from))
    if config.network not in (None, network.config):
        raise InputError(f"{config.start_from}: holds another network than the config describes")
    return network, history


def _phase_task(
    network: PhaseNetwork, config: TrainConfig, sets: list[PairSet], output: Path, world: World
) -> Task:
    training: list[Source[Cells]] = []
    validation: list[Source[Cells]] = []
    for each in sets:
        for sources, pairs in zip((training, validation), each.split(), strict=False):
            sources.append(RecordedFrames(pairs, as_cells(each.rig), world.device))
    if count := config.simulated_rigs:
        seeds = range(config.first_rig_seed, 2**32)[: count + count // RIGS_PER_VALIDATION_RIG + 1]
        for sources, part in ((training, seeds[:count]), (validation, seeds[count:])):
            sources.append(scenes := SimulatedScenes(part, output / "scenes", world.device))
            scenes.render(slice(world.rank, None, world.size))
        world.wait_for_all()
    return phase_task(network, training, validation)


def _paper_task(
    network: ImageNetwork, config: TrainConfig, sets: list[PairSet], world: World
) -> Task:
    if config.simulated_rigs or len({each.rig for each in sets}) > 1:
        raise InputError(
            f"a {network.config.kind} network learns one rig: give it sets with the same rig.yaml, "
            "and no simulated_rigs"
        )
    if not config.start_from:
        network.scale.range_m[:] = torch.tensor(sets[0].rig.working_range_m)
        network.scale.range_m *= torch.tensor(RANGE_MARGINS)

    def part(number: int) -> RecordedFrames:
        pairs = [pair for each in sets for pair in each.split()[number]]
        return RecordedFrames(pairs, as_images, world.device)

    return paper_task(network, part(0), part(1), 0 if config.start_from else config.pretraining)
