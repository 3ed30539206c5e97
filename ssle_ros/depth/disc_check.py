"""A check of measured depth against the edge of the lit disc.

Stripes repeat, so a mirrored frame or a wrong stripe phase still decodes, into a smooth and wrong
surface. The disc's edge does not repeat: the measured depth predicts where it must lie.
"""

import math

import cv2
import numpy as np

from ssle_common import geometry
from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX, XY, Pinhole
from ssle_ros.depth.carrier import Carrier

MISFIT, FIT = 0.2, 0.1
"""Of `mismatch`. Half a period of error gives about 0.35, and a true rig file about 0.01."""
MIN_SAMPLES = 2
"""At one distance from the edge, on one side of the disc."""
MIN_DISTANCES = 4

# Depth moves the disc across the stripes, so only the two arcs that face that way tell anything.
_ARC_RAD = np.radians(np.linspace(30, 150, 48))
_EDGE_PERIODS = np.linspace(-0.33, 0.33, 10)
_REFERENCE_PERIODS = np.linspace(0.6, 1.8, 10)
_ANCHOR_PERIODS = 1.2


class DiscCheck:
    """A misfit has a lasting cause, so it stands until a later frame shows a clear fit."""

    def __init__(self, carrier: Carrier) -> None:
        rig = carrier.rig
        self._rig, self._misfit = rig, False
        self._rectified = Pinhole.covering(rig.lens, RECTIFIED_SIZE_PX)
        self._mask = self._on_arcs(np.concatenate((_EDGE_PERIODS, _REFERENCE_PERIODS)))
        wave = np.sin(math.tau * geometry.stripe_coordinate(rig, self._mask[1]))
        at_edge = np.arange(wave.shape[1]) < len(_EDGE_PERIODS)
        self._bright = wave[:, at_edge] > 0.5
        # Weights that average the bright and the dark stripes a little further in.
        self._references = [
            chosen / np.maximum(chosen.sum(1, keepdims=True), 1)
            for chosen in (~at_edge & (wave > 0.5), ~at_edge & (wave < -0.5))
        ]
        anchors = geometry.mask_to_ray(
            rig.projector, self._on_arcs(_ANCHOR_PERIODS), carrier.depth_m
        )
        self._anchors = _pixels(Pinhole.covering(rig.lens, DEPTH_SIZE_PX), anchors)

    def reset(self) -> None:
        self._misfit = False

    def fits(self, rectified: np.ndarray, depth_m: np.ndarray) -> bool:
        if (mismatch := self.mismatch(rectified, depth_m)) is not None:
            self._misfit = mismatch > (FIT if self._misfit else MISFIT)
        return not self._misfit

    def mismatch(self, rectified: np.ndarray, depth_m: np.ndarray) -> float | None:
        """From 0 to 1, how far the disc is from where this depth puts it; None if hidden."""
        edge_depth_m = cv2.remap(depth_m, *self._anchors, cv2.INTER_NEAREST)
        known = edge_depth_m > 0
        rays = geometry.mask_to_ray(
            self._rig.projector, self._mask, np.where(known, edge_depth_m, 1)
        )
        levels = cv2.remap(rectified, *_pixels(self._rectified, rays), cv2.INTER_LINEAR)
        bright, dark = ((levels * weights).sum(1, keepdims=True) for weights in self._references)
        at_edge = np.s_[:, : len(_EDGE_PERIODS)]
        lit = (levels[at_edge] - dark > 0.2 * (bright - dark)).astype(float)
        in_view = np.hypot(*geometry.ray_to_field(self._rig.lens, *rays))[at_edge] < 0.985
        usable = self._bright & known & in_view & (bright > dark + 2) & (levels[at_edge] > 0)

        # For each arc and distance from the edge: how much more light there is than predicted.
        by_arc = (2, len(_ARC_RAD), len(_EDGE_PERIODS))
        counts = usable.reshape(by_arc).sum(1)
        excess = (usable * (lit - (_EDGE_PERIODS > 0))).reshape(by_arc).sum(1) / np.maximum(
            counts, 1
        )
        # Comparing the arcs cancels a soft edge and a wrong radius, which both share.
        judged = counts >= MIN_SAMPLES
        if (both := judged.all(0)).sum() >= MIN_DISTANCES:
            return abs(float(np.mean(excess[0, both] - excess[1, both]))) / 2
        # One arc alone is weaker evidence.
        arc = judged.sum(1).argmax()
        if judged[arc].sum() >= MIN_DISTANCES:
            return abs(float(excess[arc, judged[arc]].mean())) / 2
        return None

    def _on_arcs(self, inside_periods: np.ndarray | float) -> XY:
        """Mask coordinates, with a row for each direction and a column for each distance."""
        angles = np.concatenate((_ARC_RAD, -_ARC_RAD))[:, None]
        radii = self._rig.projector.lit_radius - inside_periods * self._rig.mask.period
        return radii * np.cos(angles), radii * np.sin(angles)


def _pixels(camera: Pinhole, lens_rays: XY) -> XY:
    x, y = geometry.rotate(*lens_rays, geometry.NOTCH_UP_RAD)
    center = camera.K[0, 2]
    return (x * camera.focal_px + center).astype("f4"), (y * camera.focal_px + center).astype("f4")
