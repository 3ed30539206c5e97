"""Every method on the same frames, which none of them has learnt from."""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ssle_common.errors import InputError
from ssle_ros.evaluation.methods import Method
from ssle_ros.evaluation.scores import Scores, Tally
from ssle_ros.reference.pairs import Pair, PairSet

PICTURED_FRAMES = 4


@dataclass(frozen=True)
class Result:
    method: Method
    scores: Scores
    depths_m: list[np.ndarray]
    """Of the frames that `pictured` picks."""


def held_out(pair_set: PairSet, methods: list[Method]) -> list[Pair]:
    """The frames of the scenes of which no method has seen any frame."""
    seen = frozenset().union(*(method.seen for method in methods))
    used = {pair.scene for pair in pair_set.pairs if seen.intersection(pair_set.marks(pair))}
    if not (pairs := [pair for pair in pair_set.pairs if pair.scene not in used]):
        raise InputError(
            f"{pair_set.folder}: the models were trained on each of its scenes, "
            "or on scenes of the same name and rig"
        )
    return pairs


def pictured(pairs: list[Pair]) -> list[Pair]:
    """Evenly spaced, so not picked by their result."""
    return [pairs[n] for n in np.unique(np.linspace(0, len(pairs) - 1, PICTURED_FRAMES, dtype=int))]


def evaluate(method: Method, pairs: list[Pair], range_m: tuple[float, float]) -> Result:
    tally, depths_m = Tally(sum(range_m) / 2), []
    shown = {pair.name for pair in pictured(pairs)}
    for pair in tqdm(pairs, method.name, unit="frame", delay=1, disable=None):
        depth_m, stddev_m = method.estimate(pair)
        tally.add(depth_m, stddev_m, pair.depth_m)
        if pair.name in shown:
            depths_m.append(depth_m)
    return Result(method, tally.scores(), depths_m)
