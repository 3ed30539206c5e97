"""Which frames become keyframes: those that have moved, unless they are blurred."""

import cv2
import numpy as np

from endovggt_ros.fusion.keyframe import masked_blur
from endovggt_ros.fusion.views import View

THUMBNAIL_PX = 64
SHARP_SHARE, SHARPNESS_DECAY = 0.7, 0.93
"""Of the sharpest recent frame, whose memory fades by the second with each frame."""
MIN_CORRELATION = 0.75
"""Below this the scene has changed, even if no motion explains how."""


class Chooser:
    def __init__(self, motion_share: float) -> None:
        """`motion_share` is the step between keyframes, as a share of the image's width."""
        self._motion_px = motion_share * THUMBNAIL_PX
        self._flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST)
        self._flow.setFinestScale(0)
        self._last: np.ndarray | None = None
        self._sharpest = 0.0

    def wants(self, view: View, overdue: bool = False, motion_share: float = 1.0) -> bool:
        """If so, motion counts from this view on. `motion_share` scales the step."""
        sharpness = _sharpness(view)
        self._sharpest = max(sharpness, SHARPNESS_DECAY * self._sharpest)
        if sharpness < SHARP_SHARE * self._sharpest:
            return False
        thumbnail, field = _thumbnail(view)
        if self._last is not None and not overdue:
            flow = self._flow.calc(self._last, thumbnail, None)[field]  # type: ignore[call-overload]
            motion_px = np.percentile(np.hypot(*flow.T), 75)
            a, b = (each[field] - np.float32(128) for each in (self._last, thumbnail))
            alike = a @ b >= MIN_CORRELATION * np.sqrt((a @ a) * (b @ b))
            if motion_px < motion_share * self._motion_px and (
                alike or motion_px > self._motion_px / 3
            ):
                return False
        self._last = thumbnail
        return True


def _sharpness(view: View) -> float:
    """Fine detail against the level, after a little blur, so that noise does not count."""
    detail = cv2.Laplacian(cv2.GaussianBlur(view.small, (5, 5), 0), cv2.CV_32F)
    inner = cv2.erode(view.field.view(np.uint8), np.ones((7, 7)))
    return cv2.mean(abs(detail), inner)[0] / (cv2.mean(view.small, inner)[0] + 1)


def _thumbnail(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Too coarse to show stripes, and without the lamp's falloff."""
    small = cv2.resize(view.small, (THUMBNAIL_PX,) * 2, interpolation=cv2.INTER_AREA)
    field = view.field[2::4, 2::4]
    levels = np.log(masked_blur(small, field, 1) + 8)
    detail = (levels - masked_blur(levels, field, 4)) * field
    return (128 + 40 * detail / (detail.std() + 0.005)).clip(0, 255).astype(np.uint8), field
