"""Which frames become keyframes: those that have moved, unless they are blurred."""

from collections import deque
from statistics import median

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import masked_blur
from endovggt_ros.fusion.views import View

THUMBNAIL_PX = 64
SHARP_SHARE, RECENT_FRAMES = 0.7, 15
"""Of the recent frames' median sharpness."""
RIM_PX = 11
"""Of the thumbnail. The lit disc's edge lies there, and stands still however the scope moves."""
MIN_CORRELATION = 0.7
"""Below this, once the motion is taken out, the scene itself has changed."""
_PIXELS = np.indices((THUMBNAIL_PX,) * 2, np.float32)[::-1].transpose(1, 2, 0)


class Chooser:
    def __init__(self) -> None:
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._last: np.ndarray | None = None
        self._sharpness: deque[float] = deque(maxlen=RECENT_FRAMES)

    def wants(self, view: View, motion_share: float) -> bool:
        """Whether it is sharp, and has moved by this share of its width since the last keyframe."""
        (thumbnail, field), sharpness = _thumbnail(view), _sharpness(view)
        motion_px, alike = self._compare(thumbnail, field)
        if not alike:
            self._sharpness.clear()
        self._sharpness.append(sharpness)
        due = not alike or motion_px >= motion_share * THUMBNAIL_PX
        if due and sharpness >= SHARP_SHARE * median(self._sharpness):
            self._last = thumbnail
            return True
        return False

    def _compare(self, thumbnail: np.ndarray, field: np.ndarray) -> tuple[float, bool]:
        """The motion since the last keyframe, and whether that explains the change."""
        if self._last is None:
            return 0.0, False
        flow = self._flow.calc(thumbnail, self._last, None)  # type: ignore[call-overload]
        then = cv2.remap(self._last, flow + _PIXELS, None, cv2.INTER_LINEAR, borderValue=(128,))
        a, b = (each[field] - np.float32(128) for each in (then, thumbnail))
        alike = a @ b >= MIN_CORRELATION * np.sqrt((a @ a) * (b @ b))
        return float(np.percentile(np.hypot(*flow[field].T), 75)), bool(alike)


def _sharpness(view: View) -> float:
    """Fine detail against the level, after a little blur, so that noise does not count."""
    detail = cv2.Laplacian(cv2.GaussianBlur(view.small, (5, 5), 0), cv2.CV_32F)
    inner = cv2.erode(view.field.view(np.uint8), np.ones((7, 7)))
    return cv2.mean(abs(detail), inner)[0] / (cv2.mean(view.small, inner)[0] + 1)


def _thumbnail(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Too coarse to show stripes, and without the lamp's falloff."""
    small = cv2.resize(view.small, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
    field = view.field[2::4, 2::4]
    inner = cv2.erode(field.astype(np.uint8), np.ones((RIM_PX,) * 2), borderValue=(0,)) > 0
    field = inner if inner.any() else field
    levels = np.log(masked_blur(small, field, 1) + 8)
    detail = (levels - masked_blur(levels, field, 4)) * field
    return (128 + 40 * detail / (detail.std() + 0.005)).clip(0, 255).astype(np.uint8), field
