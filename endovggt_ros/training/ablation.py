"""The paper's two ablations: where DeGAT goes, and how many neighbours it takes."""

from collections.abc import Iterable
from dataclasses import replace

from endovggt_ros.model.config import PLACEMENTS
from endovggt_ros.training.config import SweepConfig


def variants(config: SweepConfig, neighbours: Iterable[int], seeds: int) -> dict[str, SweepConfig]:
    """By name. DeGAT off and in its default place get several seeds, to show what is only noise."""
    usual = config.new_network().neighbours
    runs = [(placement, usual, seed) for placement in ("none", "before") for seed in range(seeds)]
    runs += [(placement, usual, 0) for placement in PLACEMENTS]
    runs += [("before", count, 0) for count in neighbours]
    return {
        f"{placement}_k{count}_seed{seed}": replace(
            config,
            network=config.network | {"placement": placement, "neighbours": count},
            schedule=replace(config.schedule, seed=config.schedule.seed + seed),
        )
        for placement, count, seed in runs
    }
