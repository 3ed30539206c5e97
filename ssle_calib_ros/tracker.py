"""The scope's boundary and notch on every frame, and whether they are fit to measure with."""

import math
from dataclasses import dataclass

import numpy as np

from ssle_calib_ros.notch import NotchFit, find_notch
from ssle_calib_ros.rim import Rim, fit_rim
from ssle_calib_ros.search import search_boundary
from ssle_common.errors import InputError
from ssle_common.geometry import Circle, ScopePose
from ssle_common.rig import Notch

MIN_SIDE_PX, MAX_SIDE_PX = 64, 16384
MIN_RADIUS_PX = 100
SURE_SUPPORT = 0.7
# On the reference rig, 0.001 radii of error moves a surface at 100 mm by 1.5 mm.
MAX_STDDEV_RADII = 0.0005
MAX_OUT_OF_ROUND_RADII = 0.001


@dataclass(frozen=True)
class Track:
    """What one frame shows. Nothing is carried over from earlier frames."""

    boundary: Circle | None
    notch_angle_rad: float | None
    problem: str | None
    """Why the frame cannot be used to measure, in plain words; None if it can."""

    @property
    def pose(self) -> ScopePose | None:
        """The lens frame, when it is precise enough for metric work."""
        if self.problem or self.boundary is None or self.notch_angle_rad is None:
            return None
        return ScopePose(self.boundary, self.notch_angle_rad)


class Tracker:
    """Follows a sequence. The last boundary is only a first guess, so a jump costs no frame."""

    def __init__(self, notch: Notch | None = None) -> None:
        self._notch = notch or Notch()
        self._last: Rim | None = None

    def reset(self) -> None:
        self._last = None

    def track(self, image: np.ndarray) -> Track:
        """`image` is uint8 `(height, width)`."""
        image = np.asarray(image)
        if image.ndim != 2 or image.dtype != np.uint8:
            raise InputError(f"the image is {image.dtype} {image.shape}, expected 2-D uint8")
        if min(image.shape) < MIN_SIDE_PX or max(image.shape) > MAX_SIDE_PX:
            return Track(
                None, None, f"a frame of {image.shape[1]}x{image.shape[0]} cannot be tracked"
            )
        rim, notch = self._follow(image) or self._search(image)
        # Without its notch a circle may be the wrong one, such as the lit disc: do not follow it.
        self._last = rim if notch else None
        if rim is None:
            return Track(None, None, "no scope boundary found")
        return Track(rim.circle, notch.angle_rad if notch else None, _problem(rim, notch))

    def _follow(self, image: np.ndarray) -> tuple[Rim, NotchFit] | None:
        if self._last is None:
            return None
        rim = fit_rim(image, self._last.circle, max_rounds=2, blur_px=self._last.blur_px)
        if rim is None or rim.support < 0.9 * self._last.support:
            return None
        notch = find_notch(image, rim, self._notch)
        return (rim, notch) if notch else None

    def _search(self, image: np.ndarray) -> tuple[Rim | None, NotchFit | None]:
        found: list[tuple[Rim, NotchFit | None]] = []
        for guess in search_boundary(image):
            if any(guess.distance_px(rim.circle) < 0.01 * guess.radius_px for rim, _ in found):
                continue
            if rim := fit_rim(image, guess, max_rounds=6):
                found.append((rim, notch := find_notch(image, rim, self._notch)))
                if notch and rim.support > SURE_SUPPORT:
                    return rim, notch

        def rank(pair: tuple[Rim, NotchFit | None]) -> tuple[float, float]:
            # Of two sure circles, the inner one is the lit disc.
            return min(pair[0].support, SURE_SUPPORT), pair[0].circle.radius_px

        return max(found, key=rank) if found else (None, None)


def _problem(rim: Rim, notch: NotchFit | None) -> str | None:
    radius_px = rim.circle.radius_px
    if notch is None:
        return "no notch found on the boundary"
    if radius_px < MIN_RADIUS_PX:
        return f"the boundary's radius is {radius_px:.0f} pixels, under {MIN_RADIUS_PX}"
    if rim.out_of_round_px > MAX_OUT_OF_ROUND_RADII * radius_px:
        return f"the boundary is {rim.out_of_round_px:.1f} pixels out of round"
    # An error in angle moves the average point of the field about half as far as the rim.
    if math.hypot(rim.stddev_px / radius_px, notch.stddev_rad / 2) > MAX_STDDEV_RADII:
        return "the boundary or its notch is too faint or too unevenly lit to place precisely"
    return None
