"""Scoring networks on clips that they have not seen."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from endovggt_ros.data.clip import Clip, ClipRef
from endovggt_ros.data.recorded import recorded_clips
from endovggt_ros.data.simulated import simulated_clips
from endovggt_ros.model.estimate import Estimate
from endovggt_ros.model.predictor import Encoded, Predictor
from endovggt_ros.training.config import FIRST_TEST_SWEEP
from endovggt_ros.training.scores import Lpips, depth_scores, path_scores, view_scores
from ssle_common.errors import InputError
from ssle_ros.evaluation.methods import hub_depth
from ssle_ros.evaluation.report import markdown_table

SCORED_PX = 256
SIMULATED_STRIPES = {"white": 0.0, "stripes": 1.0}
COLUMNS = {
    "depth_fitted": ("AbsRel, fitted to each frame", ".4f"),
    "depth_scaled": ("AbsRel, one scale", ".4f"),
    "path": ("Path", ".3f"),
    "turn_deg": ("Turn (°)", ".2f"),
    "psnr_db": ("PSNR (dB)", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "lpips": ("LPIPS", ".3f"),
}
Scores = dict[str, float]


@dataclass(frozen=True)
class Method:
    name: str
    budget: str
    score: Callable[[Clip], Scores]
    seen: frozenset[str] = frozenset()


def test_clips(data: str, count: int, frames: int, step: int) -> list[ClipRef]:
    """Simulated for "white" and "stripes"; else spread evenly over the sequences of a folder."""
    if data in SIMULATED_STRIPES:
        seeds = range(FIRST_TEST_SWEEP, FIRST_TEST_SWEEP + count)
        return simulated_clips(seeds, frames, SIMULATED_STRIPES[data])
    clips = recorded_clips(Path(data), frames, step)
    return [clips[i] for i in np.unique(np.linspace(0, len(clips) - 1, count).round().astype(int))]


def network_methods(
    names: dict[str, str], backbone: str, device: str, lpips: Lpips | None
) -> list[Method]:
    """By label. Networks that encode frames alike share that work, which is most of it."""
    encoded: dict[object, tuple[Clip, list[Encoded]]] = {}

    def method(label: str, predictor: Predictor) -> Method:
        def score(clip: Clip) -> Scores:
            c = predictor.config
            key = (c.backbone, c.image_px, c.reads_pixels)
            if key not in encoded or encoded[key][0] is not clip:
                encoded[key] = clip, [predictor.encode(image) for image in clip.images]
            return _scores(clip, predictor.predict(encoded[key][1]), lpips)

        record = predictor.record
        return Method(label, "; then ".join(record.budgets), score, frozenset(record.seen))

    return [method(label, Predictor(name, backbone, device)) for label, name in names.items()]


def still_method(lpips: Lpips | None) -> Method:
    """What any method must beat."""

    def score(clip: Clip) -> Scores:
        flat, still = np.ones_like(clip.depth), np.tile(np.eye(4), (len(clip.depth), 1, 1))
        return _scores(clip, Estimate(flat, flat, still, clip.half_view), lpips)

    return Method("a flat wall, no motion", "none", score)


def hub_method(name: str, device: str) -> Method:
    predict = hub_depth(name, device)

    def score(clip: Clip) -> Scores:
        depths = np.stack([predict(image, SCORED_PX) for image in clip.images])
        return depth_scores(depths, clip.depth, one_scale=False)

    return Method(name, "its makers'", score)


def evaluate(methods: list[Method], clips: list[ClipRef]) -> list[Scores]:
    """Each method's means over the clips. Refuses clips that one of them has seen."""
    for method in methods:
        if any(clip.origin in method.seen for clip in clips):
            raise InputError(f"{method.name}: was trained on some of these sequences; give others")
    tallies: list[dict[str, list[float]]] = [defaultdict(list) for _ in methods]
    for each in tqdm(clips, "scoring", unit="clip", delay=1, disable=None):
        clip = each.load(SCORED_PX)
        for method, tally in zip(methods, tallies, strict=True):
            for name, value in method.score(clip).items():
                tally[name].append(value)
    return [{name: float(np.mean(values)) for name, values in tally.items()} for tally in tallies]


def table(methods: list[Method], results: list[Scores]) -> str:
    columns = {key: how for key, how in COLUMNS.items() if any(key in each for each in results)}
    rows = [
        [
            method.name,
            *(format(scores[key], how[1]) if key in scores else "" for key, how in columns.items()),
            method.budget,
        ]
        for method, scores in zip(methods, results, strict=True)
    ]
    return markdown_table(["Method", *(title for title, _ in columns.values()), "Training"], rows)


def _scores(clip: Clip, estimate: Estimate, lpips: Lpips | None) -> Scores:
    depths = np.stack([cv2.resize(depth, (SCORED_PX,) * 2) for depth in estimate.depth])
    scores = depth_scores(depths, clip.depth, one_scale=True) | view_scores(clip, estimate, lpips)
    return scores | path_scores(estimate.T_first_camera, clip.T_world_camera)
