"""One recorded sequence, in whatever camera, cut into clips."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from endovggt_ros.data.clip import Clip, ClipRef, camera_for
from ssle_common.errors import InputError


@dataclass(frozen=True)
class Recording:
    folder: Path
    T_world_camera: np.ndarray
    """`(frames, 4, 4)`, with OpenCV's axes."""
    image: Callable[[int], np.ndarray]
    """A frame's RGB image."""
    depth: Callable[[int], np.ndarray] | None
    """Its depth; not positive where unknown."""
    K: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))
    one_unit: bool = True

    def __post_init__(self) -> None:
        numbers = (self.K, self.distortion, self.T_world_camera)
        turns = np.linalg.det(self.T_world_camera[:, :3, :3])
        if not (
            all(np.isfinite(n).all() for n in numbers)
            and self.K.diagonal().min() > 0
            and len(turns)
            and abs(turns - 1).max() < 0.1
        ):
            raise InputError(f"{self.folder}: its focal length or one of its poses is not valid")

    def clips(self, frames: int, step: int) -> list[ClipRef]:
        """One after another. In a recording too short for one clip, the last frame repeats."""
        count, span = len(self.T_world_camera), (frames - 1) * step
        origin = hashlib.sha256(self.image(0).tobytes()).hexdigest()[:16]
        clips = []
        for start in range(0, max(1, count - span), span + 1):
            chosen = [min(start + n * step, count - 1) for n in range(frames)]
            clips.append(ClipRef(origin, f"{origin} {count} {chosen}", partial(self._clip, chosen)))
        return clips

    def _clip(self, chosen: list[int], size_px: int) -> Clip:
        """Undistorted, and centred on the principal point, as the network assumes."""
        images = [self.image(index) for index in chosen]
        shape = images[0].shape[:2]
        depths = [self.depth(i) if self.depth else np.zeros(shape, np.float32) for i in chosen]
        for index, image, depth in zip(chosen, images, depths, strict=True):
            if not image.shape[:2] == depth.shape == shape:
                raise InputError(f"{self.folder}: frame {index} or its depth differs in size")
        half_view = float(max(shape[::-1] / self.K.diagonal()[:2]) / 2)
        side_px = max(shape)
        camera = camera_for(side_px, half_view)
        maps = cv2.initUndistortRectifyMap(
            self.K, self.distortion, np.eye(3), camera.K, (side_px,) * 2, cv2.CV_32FC1
        )

        def square(array: np.ndarray, sampling: int, shrinking: int) -> np.ndarray:
            return cv2.resize(
                cv2.remap(array, *maps, sampling), (size_px,) * 2, interpolation=shrinking
            )

        return Clip(
            np.stack([square(i.clip(min=1), cv2.INTER_NEAREST, cv2.INTER_AREA) for i in images]),
            np.stack(
                [square(_known(d), cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT) for d in depths]
            ),
            self.T_world_camera[chosen],
            half_view,
            self.one_unit and self.depth is not None,
        )


def _known(depth: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32)
