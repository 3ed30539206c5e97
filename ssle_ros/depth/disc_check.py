"""A check of measured depth against the edge of the lit disc.

Stripes repeat, so a mirrored frame or another scope's rig file still decodes, into a smooth and
wrong surface. The disc's edge does not repeat: the measured depth predicts where it must lie.
"""

import math

import cv2
import numpy as np

from ssle_common import geometry
from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX, Pinhole
from ssle_ros.depth.carrier import Carrier

SECTORS, RAYS_PER_SECTOR = 8, 40
MIN_SECTORS = 2
MIN_ENERGY = 2.5
"""Of the stripes' wave along a ring of a sector, where a ray has up to 1."""
UNLIT_AND_LIT = (0.15, 0.65)
"""Shares of the reference ring's amplitude. The margins allow for the tissue's own shading."""
MAX_GAP_PERIODS = 0.3
"""So that one sector in an instrument's shadow cannot fail the frame."""
HIDDEN_PERIODS = 0.006
"""For each sector that cannot be judged, since a wrong rig file leaves more of them undecoded."""
RADIUS_SLACK_PERIODS = (-0.1, 0.12)
"""A soft edge, or light that fades toward it, moves the edge this much all round."""
STEP_PERIODS = 0.2
_INSIDE_PERIODS = STEP_PERIODS * np.array((-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 4))
"""The rings that are sampled, from the predicted edge inward. The last is the reference."""
_ANCHOR_PERIODS = (0.6, 1.2, 2.0)
"""An edge takes the depth of the first of these rings that has one."""
_BY_SECTOR = (len(_INSIDE_PERIODS), SECTORS, RAYS_PER_SECTOR)


class DiscCheck:
    def __init__(self, carrier: Carrier) -> None:
        rig = carrier.rig
        count = SECTORS * RAYS_PER_SECTOR
        angles = (np.arange(count) + 0.5) * math.tau / count

        def ring(inside_periods: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            radii = rig.projector.lit_radius - inside_periods[:, None] * rig.mask.period
            return radii * np.cos(angles), radii * np.sin(angles)

        def pixels(size_px: int, mask: tuple, depth_m: float) -> np.ndarray:
            rays = geometry.mask_to_ray(rig.projector, mask, depth_m)
            return np.array(Pinhole.covering(rig.lens, size_px).lens_pixels(*rays))

        mask = ring(_INSIDE_PERIODS)
        # A point of the mask moves along a line in the image, in proportion to inverse depth.
        near, far = (pixels(RECTIFIED_SIZE_PX, mask, 1 / inverse) for inverse in (20, 10))
        self._origin, self._slope = 2 * far - near, (near - far) / 10
        self._anchors = pixels(DEPTH_SIZE_PX, ring(np.array(_ANCHOR_PERIODS)), carrier.depth_m)
        wave = np.sin(math.tau * geometry.stripe_coordinate(rig, mask[1]))
        self._wave = wave.astype(np.float32).reshape(_BY_SECTOR)
        self._in_view = geometry.in_field(rig.lens, RECTIFIED_SIZE_PX, 0.99).astype(np.uint8)

    def mismatch(self, rectified: np.ndarray, depth_m: np.ndarray) -> float | None:
        """In periods, how far the edge is from where this depth puts it; None if it is hidden."""
        anchors_m = cv2.remap(depth_m, self._anchors[0], self._anchors[1], cv2.INTER_NEAREST)
        edge_m = anchors_m[(anchors_m > 0).argmax(0), np.arange(anchors_m.shape[1])]
        known = edge_m > 0
        x, y = self._origin + self._slope / np.where(known, edge_m, np.float32(1))
        levels = cv2.remap(rectified, x, y, cv2.INTER_LINEAR)
        usable = known & (levels > 0) & (cv2.remap(self._in_view, x, y, cv2.INTER_NEAREST) > 0)

        # The stripes' amplitude on each ring of each sector. Unlike brightness, it ignores haze.
        levels, usable = levels.reshape(_BY_SECTOR), usable.reshape(_BY_SECTOR)
        wave = self._wave * usable
        wave -= usable * (wave.sum(2) / np.maximum(usable.sum(2), 1))[..., None]
        energy = (wave * wave).sum(2)
        amplitude = (wave * levels).sum(2) / (energy + 1e-6)
        seen = (energy[:-1] > MIN_ENERGY) & (energy[-1] > MIN_ENERGY) & (amplitude[-1] > 1)
        judged = seen[abs(_INSIDE_PERIODS[:-1]) < STEP_PERIODS].all(0)
        if judged.sum() < MIN_SECTORS:
            return None
        lit = np.interp(amplitude[:-1] / np.maximum(amplitude[-1], 1), UNLIT_AND_LIT, (0, 1))
        excess = seen * (lit - (_INSIDE_PERIODS[:-1, None] > 0))
        outward = STEP_PERIODS * excess.sum(0)[judged]
        gaps = abs(outward - np.median(outward).clip(*RADIUS_SLACK_PERIODS))
        return float(gaps.clip(max=MAX_GAP_PERIODS).mean() + HIDDEN_PERIODS * (~judged).sum())
