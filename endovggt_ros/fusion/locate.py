"""Where a new keyframe lies against an earlier one, if they show the same tissue at all."""

from collections.abc import Iterable
from dataclasses import replace

import cv2
import numpy as np

from endovggt_ros.fusion.adjust import adjust, surface_misses
from endovggt_ros.fusion.keyframe import Keyframe, sample
from endovggt_ros.fusion.links import likeness, matched_link, surface_link
from ssle_common.robot.poses import from_vector, rotation_of

STEPS = 4
MIN_OVERLAP = 0.25
CLEAR_AGREEMENT, MIN_AGREEMENT = 0.7, 0.45
"""Unrelated scenes reach about 0.15, and a right pose on rigid tissue 0.8 or more."""
MIN_CORRELATION = 0.2
MAX_OFF_ARM_M, MAX_OFF_ARM_RAD = 0.004, 0.05
MIN_FEATURES, FEATURE_ERROR_PX = 8, 3.0
Guess = tuple[np.ndarray | None, Keyframe]
"""A pose, if one was found, and the keyframe to check it against."""


def locate(keyframe: Keyframe, guesses: Iterable[Guess]) -> Keyframe | None:
    """A copy at the best pose that these guesses lead to; None if it agrees at none of them."""
    best, best_agreement = None, MIN_AGREEMENT
    for T_map_view, earlier in guesses:
        if T_map_view is None:
            continue
        new = replace(keyframe, T_map_view=T_map_view)
        adjust([matched_link(earlier, new, 3, True)], [new], STEPS)
        for levels in (2, 2, 1):
            adjust([matched_link(earlier, new, levels, True)], [new], STEPS)
            if not MIN_CORRELATION < (agreement := _agreement(earlier, new)) < CLEAR_AGREEMENT:
                break
        if agreement > best_agreement:
            best, best_agreement = new, agreement
        if agreement >= CLEAR_AGREEMENT:
            break
    return best


def feature_guess(new: Keyframe, earlier: Keyframe) -> Guess:
    """From SIFT matches, which need no start."""
    assert new.texture and earlier.texture
    sift = cv2.SIFT.create(500, contrastThreshold=0.02)
    (old_points, old_codes), (new_points, new_codes) = (
        sift.detectAndCompute(each.coarse, each.usable.view(np.uint8))
        for each in (earlier.texture, new.texture)
    )
    if min(len(old_points), len(new_points)) < MIN_FEATURES:
        return None, earlier
    matches = cv2.BFMatcher(crossCheck=True).match(old_codes, new_codes)
    points = sample(
        earlier.points(), np.array([old_points[m.queryIdx].pt for m in matches], np.float32)
    )
    pixels = np.array([new_points[m.trainIdx].pt for m in matches])
    if (known := points[:, 2] > 0).sum() < MIN_FEATURES:
        return None, earlier
    K, none = new.surface.camera.K, np.zeros(5)
    found, turn, shift, inliers = cv2.solvePnPRansac(
        points[known].astype(float),
        pixels[known],
        K,
        none,
        iterationsCount=300,
        reprojectionError=FEATURE_ERROR_PX,
    )
    if not found or len(inliers) < MIN_FEATURES or not np.isfinite(turn + shift).all():
        return None, earlier
    return earlier.T_map_view @ np.linalg.inv(from_vector(turn[:, 0], shift[:, 0])), earlier


def _agreement(old: Keyframe, new: Keyframe) -> float:
    """Of the textures; with measured depth, also of the surfaces, since plain tissue has little."""
    if new.T_base_view is not None:
        off = np.linalg.inv(new.T_base_view) @ new.T_map_view
        if (
            np.linalg.norm(off[:3, 3]) > MAX_OFF_ARM_M
            or rotation_of(off).magnitude() > MAX_OFF_ARM_RAD
        ):
            return 0.0
    overlap, correlation = likeness(old, new)
    if overlap < MIN_OVERLAP:
        return 0.0
    if new.bend is not None or correlation < MIN_CORRELATION:
        return correlation
    misses = surface_misses(surface_link(old, new))
    return (correlation + np.count_nonzero(abs(misses) < 2) / (len(misses) + 1)) / 2
