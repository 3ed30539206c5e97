"""The training loop."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from ssle_ros.depth.network import DepthNetwork
from ssle_ros.training.data import SCENES_PER_RIG, Examples, photograph
from ssle_ros.training.loss import WEIGHTS, losses
from ssle_ros.training.muon import Muon

BATCH = 8
MUON_RATE, ADAM_RATE = 0.01, 0.003
WARM_UP_STEPS = 50


def train(
    network: DepthNetwork, pool: list[Examples], steps: int, seed: int
) -> Iterator[dict[str, float]]:
    """Train in place, and yield each step's losses."""
    hidden = [
        module.weight
        for module in network.modules()
        if isinstance(module, nn.Conv2d) and module is not network.output
    ]
    others = [p for p in network.parameters() if not any(p is weight for weight in hidden)]
    muon, adam = Muon(hidden, weight_decay=0.03), torch.optim.Adam(others, betas=(0.9, 0.99))
    by_size = defaultdict(list)
    for examples in pool:
        by_size[examples.disparity.shape].append(examples)

    rng = np.random.default_rng(seed)
    network.train()
    for step in range(steps):
        alike = by_size[pool[rng.integers(len(pool))].disparity.shape]
        group = [alike[index] for index in rng.integers(len(alike), size=BATCH // SCENES_PER_RIG)]
        samples, truth = photograph(group, int(rng.integers(2**62)))
        terms = losses(network(samples, truth.cell_maps), truth)
        network.zero_grad()
        torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 3.0)

        # Up, level, then down to zero over the last two thirds.
        pace = min((step + 1) / WARM_UP_STEPS, 1.0, 1.5 * (1 - step / steps))
        adam.param_groups[0]["lr"] = ADAM_RATE * pace
        adam.step()
        muon.step(MUON_RATE * pace)
        yield {name: term.item() for name, term in terms.items()}
    network.eval()
