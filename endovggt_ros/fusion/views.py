"""Frames, as the square and centred pinhole views that the network and the fusion assume."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import SIZE_PX
from ssle_calib_ros.rectify import Rectifier
from ssle_calib_ros.tracker import Tracker
from ssle_common.errors import InputError
from ssle_common.frames import Frame
from ssle_common.geometry import RECTIFIED_SIZE_PX, Ellipse, in_field
from ssle_common.lens import Lens
from ssle_common.rig import Optics

FIELD_RADII = 0.97
"""The rim itself is blurred."""
MIN_SIDE_PX, BLACK_LEVEL = 64, 12
NEW_OUTLINE_RADII = 0.05
_field = cache(partial(in_field, size_px=SIZE_PX, radii=FIELD_RADII))


@dataclass(frozen=True)
class View:
    name: str
    time_ns: int
    grey: np.ndarray
    """uint8 `(512, 512)`."""
    color: Callable[[], np.ndarray]
    """The same in RGB; decoded only for keyframes."""
    field: np.ndarray
    """bool `(SIZE_PX, SIZE_PX)`: where it shows the scene."""
    roll_rad: float = 0.0
    """From the view's axes to the raw image's."""
    T_base_view: np.ndarray | None = None
    """As the arm reports it."""

    @cached_property
    def small(self) -> np.ndarray:
        return cv2.resize(self.grey, (SIZE_PX,) * 2, interpolation=cv2.INTER_AREA)


class Unusable(InputError):
    """A frame that shows nothing to reconstruct. That is a result, not a failure."""


def rectified_view(name: str, time_ns: int, rectified: np.ndarray, lens: Lens) -> View:
    """From the tracker's output, which is 0 where the sensor does not reach."""
    if rectified.shape != (RECTIFIED_SIZE_PX,) * 2:
        raise Unusable(f"the rectified image is {rectified.shape}, not {RECTIFIED_SIZE_PX} square")
    on_sensor = cv2.morphologyEx(rectified[::2, ::2], cv2.MORPH_CLOSE, np.ones((5, 5))) > 0
    color = partial(cv2.cvtColor, rectified, cv2.COLOR_GRAY2RGB)
    return View(name, time_ns, rectified, color, _field(lens) & _shrunk(on_sensor))


class RectifiedViews:
    """With a calibration: undistorted and de-rotated, as the tracker node gives them."""

    def __init__(self, optics: Optics) -> None:
        self.tracker, self._lens, self._rectifier = (
            Tracker(optics),
            optics.lens,
            Rectifier(optics.lens),
        )

    def view(self, frame: Frame, image: np.ndarray, time_ns: int) -> View:
        track = self.tracker.track(image, frame.stamp_ns, frame.encoder_rad)
        if (pose := track.pose) is None:
            raise Unusable(track.problem)

        def color() -> np.ndarray:
            return cv2.merge(
                [self._rectifier.rectify(c, pose) for c in cv2.split(frame.load(True))]
            )

        view = rectified_view(frame.name, time_ns, self._rectifier.rectify(image, pose), self._lens)
        return View(view.name, time_ns, view.grey, color, view.field, pose.roll_rad)


class CroppedViews:
    """Without one: the square about the scope's boundary, or else about the whole frame."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._shape: tuple[int, ...] = ()
        self._outline: Ellipse | None = None

    def view(self, frame: Frame, image: np.ndarray, time_ns: int) -> View:
        height, width = image.shape
        if min(height, width) < MIN_SIDE_PX:
            raise Unusable(f"a frame of {width}x{height} is too small")
        # A crop that followed every wobble of the boundary would look like motion.
        found, held = self.tracker.track(image, frame.stamp_ns).boundary, self._outline
        if image.shape != self._shape or (
            found and (not held or found.distance_px(held) > NEW_OUTLINE_RADII * held.radius_px)
        ):
            self._shape, self._outline = image.shape, found
        outline = self._outline or Ellipse(
            ((width - 1) / 2, (height - 1) / 2), max(width, height) / 2
        )
        center, reach_px = outline.center_px, min(outline.radius_px, max(width, height) / 2)

        def crop(full: np.ndarray) -> np.ndarray:
            side = round(2 * reach_px)
            corner = np.round(np.subtract(center, (side - 1) / 2))
            square = cv2.warpAffine(
                full, np.c_[np.eye(2), -corner], (side, side), flags=cv2.INTER_NEAREST
            )
            return cv2.resize(square, (RECTIFIED_SIZE_PX,) * 2, interpolation=cv2.INTER_AREA)

        grey = crop(image)
        field = _lit_region(grey[::2, ::2])
        if self._outline:
            steps = np.linspace(-reach_px, reach_px, SIZE_PX)
            field &= (
                np.hypot(*outline.from_pixel(center[0] + steps, center[1] + steps[:, None]))
                < FIELD_RADII
            )
        return View(frame.name, time_ns, grey, lambda: crop(frame.load(True)), field)


def _lit_region(grey: np.ndarray) -> np.ndarray:
    """The convex hull of the largest patch that is not black, which leaves out text and logos."""
    lit = cv2.morphologyEx((grey > BLACK_LEVEL).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    lit = cv2.morphologyEx(lit, cv2.MORPH_CLOSE, np.ones((7, 7)))
    region = np.zeros_like(grey)
    if patches := cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(region, cv2.convexHull(max(patches, key=cv2.contourArea)), (1,))
    return _shrunk(region > 0)


def _shrunk(region: np.ndarray) -> np.ndarray:
    return cv2.erode(region.view(np.uint8), np.ones((5, 5))) > 0
