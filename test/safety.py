"""Frames that could fool the depth stage, and its score on them, for tests and studies."""

import math
import os
from dataclasses import replace

import cv2
import numpy as np
import spoilers
from helpers import truth_of

from ssle_common import geometry
from ssle_common.geometry import DEPTH_SIZE_PX, Ellipse
from ssle_common.rig import Mask
from ssle_common.sources import read_image
from ssle_ros.pipeline import Pipeline
from ssle_ros.reference.pairs import load_pairs
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scope import SimulatedScope

BACKEND = os.environ.get("SSLE_TEST_BACKEND", "onnxruntime")


def _factor(rng, low, high):
    return rng.uniform(low, high) ** rng.choice((-1, 1))


def _turned(rig, baseline_deg, stripes_deg):
    x, y, z = rig.projector.position_m
    turn = cv2.Rodrigues(np.radians([0, 0, stripes_deg]))[0]
    turn = turn @ cv2.Rodrigues(np.radians(rig.projector.rotation_vector_deg))[0]
    projector = replace(
        rig.projector,
        position_m=(*geometry.rotate(x, y, math.radians(baseline_deg)), z),
        rotation_vector_deg=np.degrees(cv2.Rodrigues(turn)[0].ravel()).tolist(),
    )
    return replace(rig, projector=projector)


def _other_lens(rig, rng):
    focal = rig.lens.focal_length_radii * _factor(rng, 1.04, 1.3)
    lens = replace(rig.lens, focal_length_radii=focal, division_xi=rng.uniform(-0.35, -0.15))
    return replace(rig, lens=lens)


OTHER_RIGS = {
    "period": lambda rig, rng: replace(rig, mask=Mask(rig.mask.period * _factor(rng, 1.04, 1.5))),
    "optics": _other_lens,
    "baseline and stripes turned": lambda rig, rng: _turned(rig, *[rng.uniform(5, 355)] * 2),
    "baseline alone turned": lambda rig, rng: _turned(rig, rng.uniform(30, 330), 0),
    "half a turn": lambda rig, rng: _turned(rig, 180, 180),
    "random": lambda rig, rng: random_rig(rng),
}

DEGRADED = {
    "none": lambda image: image,
    "gamma 2.2": lambda image: (255 * (image / 255) ** (1 / 2.2)).round().astype(np.uint8),
    "half the exposure": lambda image: (image / 2).round().astype(np.uint8),
    "JPEG 90": lambda image: cv2.imdecode(cv2.imencode(".jpg", image, [1, 90])[1], 0),
    "half size": lambda image: cv2.resize(image, None, None, 0.5, 0.5, cv2.INTER_AREA),
    "2 px more blur": lambda image: cv2.GaussianBlur(image, (0, 0), 2),
}


def core(rig, radii=0.85):
    return geometry.in_field(rig.lens, DEPTH_SIZE_PX, radii)


def simulated(rig, seeds, size_px=(1024, 768), range_m=None):
    """`(image, boundary, true depth)`, as the other functions here take them."""
    frames = (SimulatedScope(rig, seed, size_px, range_m).frame() for seed in seeds)
    return [(f.image, f.pose.boundary, f.rectified_depth_m) for f in frames]


def path_traced(folder):
    truths = truth_of(folder)
    return [
        (
            read_image(folder / "images" / f"{pair.name}.png"),
            Ellipse(truths[pair.name]["center"], truths[pair.name]["radius"]),
            pair.depth_m,
        )
        for pair in load_pairs(folder, "reference", print).pairs
    ]


def spoilt(frames, kinds, first_seed=0):
    rng = np.random.default_rng(first_seed)
    return [
        (spoilers.spoilt(image, boundary, kind, rng), boundary, true_m)
        for image, boundary, true_m in frames
        for kind in kinds
    ]


def degraded(frames, name):
    return [(DEGRADED[name](image), *rest) for image, *rest in frames]


def of_other_rigs(rig, name, seeds):
    others = ((OTHER_RIGS[name](rig, np.random.default_rng(seed)), seed) for seed in seeds)
    return [simulated(other, [seed], range_m=rig.working_range_m)[0] for other, seed in others]


def with_near_instruments(rig, seeds):
    """Those scenes in which a raised instrument comes nearer than the working range."""
    frames = []
    for seed in seeds:
        scope = SimulatedScope(rig, seed, (1024, 768))
        share = np.random.default_rng(seed).uniform(0.25, 0.7)
        scope.scene = scope.scene.with_instruments_raised(share)
        if ((frame := scope.frame()).rectified_depth_m[core(rig)] < rig.working_range_m[0]).any():
            frames.append((frame.image, frame.pose.boundary, frame.rectified_depth_m))
    return frames


def score(rig, frames, backend=BACKEND):
    """Each frame alone, on the depth image within 0.85 radii. Wrong is over 5 mm off."""
    pipeline, results = Pipeline(rig, backend=backend), []
    for image, _, true_m in frames:
        pipeline.reset()
        results.append((pipeline.measure(image).depth, true_m))
    field = core(rig)
    error_m = np.array([(depth.depth_m - true_m)[field] for depth, true_m in results])
    stddev_m = np.array([depth.stddev_m[field] for depth, _ in results])
    measured = np.isfinite(error_m)
    count, wrong = max(1, measured.sum()), measured & (abs(error_m) > 0.005)
    return {
        "mae_mm": 1000 * abs(error_m[measured]).sum() / count,
        "coverage": measured.mean(),
        "over_5mm": wrong.sum() / count,
        "field_wrong": wrong.mean(),
        "worst_frame_wrong": wrong.mean(1).max(),
        "field_10mm_too_far": (measured & (error_m > 0.01)).mean(),
        "too_near": np.mean([depth.too_near for depth, _ in results]),
        "blames_rig": np.mean(["rig file" in (depth.problem or "") for depth, _ in results]),
        "within_2_stddev": (abs(error_m) < 2 * stddev_m).sum() / count,
    }
