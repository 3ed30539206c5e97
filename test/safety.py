"""Frames that could fool the depth stage, and its score on them, for tests and studies."""

import math
from dataclasses import replace

import cv2
import numpy as np
import spoilers

from ssle_common import geometry
from ssle_common.geometry import DEPTH_SIZE_PX, Pinhole
from ssle_common.rig import Mask
from ssle_ros.sim.rigs import random_rig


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
    rays = Pinhole.covering(rig.lens, DEPTH_SIZE_PX).lens_rays()
    return np.hypot(*geometry.ray_to_field(rig.lens, *rays)) < radii


def spoilt(frame, kind, seed):
    boundary, rng = frame.pose.boundary, np.random.default_rng(seed)
    return spoilers.spoilt(frame.image, boundary.center_px, boundary.radius_px, kind, rng)


def score(rig, results):
    """Of `(DepthFrame, true depth)` pairs, on the depth image within 0.85 radii."""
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
        "field_10mm_too_far": (error_m > 0.01).mean(),
        "within_2_stddev": (abs(error_m) < 2 * stddev_m).sum() / count,
    }
