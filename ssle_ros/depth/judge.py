"""The verdict on a whole frame: whether its stripes are those of the rig file."""

import math
from functools import cached_property

import numpy as np

from ssle_common import geometry
from ssle_common.geometry import DEPTH_SIZE_PX, RECTIFIED_SIZE_PX, Pinhole
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.disc_check import DiscCheck
from ssle_ros.depth.stripes import difference, find_stripes

MIN_DECODED_SHARE = 0.03
"""Of the depth image. Less is more likely a texture that resembles stripes than the projector."""
MISFIT_PERIODS, FIT_PERIODS = 0.12, 0.08
"""Of `DiscCheck.mismatch`. A true rig file gives about 0.015, and a mirrored image about 0.2."""
CLEAR_FIT_PERIODS, WHOLE_SHARE, MAX_NEAR_SHARE = 0.05, 0.7, 0.005
"""A slightly wrong rig file bends depth out of the range. So a frame that leaves much of the lit
field undecoded, or marks some of it too near, shows a fit only if that is clear."""
MAX_PERIOD_RATIO, MAX_TURN_DEG = 1.15, 8.0
"""A slope changes the stripes by less than this."""
MISFIT = "the stripes do not fit the rig file"
_MIDDLE = (slice(RECTIFIED_SIZE_PX // 4, -RECTIFIED_SIZE_PX // 4),) * 2


class Judge:
    """A fit or a misfit has a lasting cause, so each stands until a frame shows the other."""

    def __init__(self, carrier: Carrier) -> None:
        self._carrier, self._disc_check = carrier, DiscCheck(carrier)
        self._fits: bool | None = None
        rig = carrier.rig
        rays = Pinhole.covering(rig.lens, DEPTH_SIZE_PX).lens_rays()
        lit = np.hypot(*carrier.mask_at(rays, carrier.depth_m)) < rig.projector.lit_radius
        self.lit = lit & geometry.in_field(rig.lens, DEPTH_SIZE_PX)
        self._lit_pixels = np.count_nonzero(self.lit)

    def reset(self) -> None:
        self._fits = None

    def review(self, rectified: np.ndarray, depth_m: np.ndarray) -> tuple[np.ndarray, str | None]:
        """The depth that may be used, and the problem if that is none of the measured pixels."""
        measured, near = (int(np.count_nonzero(each)) for each in (depth_m > 0, depth_m < 0))
        if measured + near < MIN_DECODED_SHARE * depth_m.size:
            return np.full_like(depth_m, np.nan), self._undecoded(rectified)
        if near > measured:
            # Amid tissue that is too near, a patch that decodes is likely of the wrong order.
            problem = self._other_stripes(find_stripes(rectified[_MIDDLE]))
            problem = problem and f"{problem}, unless the scope nearly touches the tissue"
        elif not (problem := self._disc_problem(rectified, depth_m, measured, near)):
            return depth_m, None
        # What is marked too near stays so, since a robot stops for it.
        return np.where(depth_m < 0, depth_m, np.float32(np.nan)), problem

    def _disc_problem(
        self, rectified: np.ndarray, depth_m: np.ndarray, measured: int, near: int
    ) -> str | None:
        if (mismatch := self._disc_check.mismatch(rectified, depth_m)) is not None:
            fit = FIT_PERIODS if self._fits is False else MISFIT_PERIODS
            if measured < WHOLE_SHARE * self._lit_pixels or near > MAX_NEAR_SHARE * measured:
                fit = CLEAR_FIT_PERIODS
            if not fit <= mismatch < MISFIT_PERIODS:
                self._fits = mismatch < fit
        if self._fits is None:
            return (
                "too little of the lit disc's edge shows clearly, on tissue in range, to check "
                "that the stripes fit the rig file"
            )
        if not self._fits:
            return f"{MISFIT}: another scope's file, or a mirrored or spoilt image?"
        return None

    def _undecoded(self, rectified: np.ndarray) -> str:
        if (wave := find_stripes(rectified[_MIDDLE])) is None:
            return "no stripes show; is the projector on, and the view clear?"
        cause = self._other_stripes(wave) or f"{MISFIT}, or are too faint or beyond its range"
        # Regular folds under a plain lamp can pass for stripes.
        return f"no stripes can be decoded: if the projector is on, {cause}"

    def _other_stripes(self, wave: complex | None) -> str | None:
        if wave is None or (expected := self.expected_wave) is None:
            return None
        ratio, turn_deg = difference(wave, expected)
        if max(ratio, 1 / ratio) < MAX_PERIOD_RATIO and abs(turn_deg) < MAX_TURN_DEG:
            return None
        what = "direction" if abs(turn_deg) >= MAX_TURN_DEG else "period"
        return f"{MISFIT}: they have another {what}"

    @cached_property
    def expected_wave(self) -> complex | None:
        """Of the rig's stripes in the middle of a rectified frame, in cycles a pixel."""
        carrier, rig = self._carrier, self._carrier.rig
        rays = Pinhole.covering(rig.lens, RECTIFIED_SIZE_PX).lens_rays()
        across = geometry.stripe_coordinate(rig, carrier.mask_at(rays, carrier.depth_m)[1])
        return find_stripes(100 + 50 * np.sin(math.tau * across[_MIDDLE]))
