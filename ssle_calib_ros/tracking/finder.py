"""What one frame shows of the field stop: its rim and its notch."""

from dataclasses import dataclass

import numpy as np

from ssle_calib_ros.tracking.notch import NotchFit, find_notch, follow_notch
from ssle_calib_ros.tracking.rim import Rim, fit_rim, follow_rim
from ssle_calib_ros.tracking.search import search_boundary
from ssle_common.geometry import Ellipse
from ssle_common.lens import Notch

SURE_SUPPORT = 0.7
REFOCUS_FRAMES = 8
SEARCH_FRAMES = 60
"""A boundary that no notch vouches for is searched for afresh this often."""


@dataclass(frozen=True)
class Finding:
    rim: Rim
    notch: NotchFit | None


class Finder:
    """The last frame is only a first guess, so a jump costs no frame."""

    def __init__(self, notches: tuple[Notch, ...], pixel_stretch: float = 0.0) -> None:
        self._notches, self._pixel_stretch = notches, pixel_stretch
        self._last: Finding | None = None
        self._followed = 0
        self._has_notch = False

    def find(
        self,
        image: np.ndarray,
        guess: Ellipse | None = None,
        stretch: complex = 0j,
        angle_rad: float | None = None,
    ) -> Finding | None:
        """The last three are what earlier frames predict: outline, expected shape and angle."""
        found = self._follow(image, guess, stretch, angle_rad) if guess else None
        self._followed = self._followed + 1 if found else 0
        found = found or self._search(image)
        self._last = found
        self._has_notch |= bool(found and found.notch)
        return found

    def with_notch(
        self, image: np.ndarray, rim: Rim, last: NotchFit | None = None, angle_rad: float = 0.0
    ) -> Finding:
        notch = follow_notch(image, rim, last, angle_rad) if last else None
        return Finding(
            rim, notch or find_notch(image, rim, self._notches) if self._notches else None
        )

    def _follow(
        self, image: np.ndarray, guess: Ellipse, stretch: complex, angle_rad: float | None
    ) -> Finding | None:
        if self._last is None:
            return None
        refocus = (self._followed + 1) % REFOCUS_FRAMES == 0
        if (rim := follow_rim(image, guess, stretch, self._last.rim, refocus)) is None:
            return None
        last = None if angle_rad is None else self._last.notch
        found = self.with_notch(image, rim, last, angle_rad or 0.0)
        # Without its notch a circle may be the wrong one, such as the lit disc.
        suspect = (self._has_notch and rim.in_view == 1) or self._followed >= SEARCH_FRAMES
        return found if found.notch or not suspect else None

    def _search(self, image: np.ndarray) -> Finding | None:
        findings: list[Finding] = []
        tried: list[Ellipse] = []
        for guess in search_boundary(image):
            if any(guess.distance_px(other) < 0.01 * guess.radius_px for other in tried):
                continue
            tried.append(guess)
            if rim := fit_rim(image, guess, self._pixel_stretch):
                tried.append(rim.outline)
                findings.append(found := self.with_notch(image, rim))
                if found.notch and rim.support > SURE_SUPPORT:
                    return found

        def rank(found: Finding) -> tuple[float, float]:
            # Of two sure circles, the inner one is the lit disc.
            return min(found.rim.support, SURE_SUPPORT), found.rim.outline.radius_px

        return max(findings, key=rank, default=None)
