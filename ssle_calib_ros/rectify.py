"""Raw frames to the scope's optical frame."""

import cv2
import numpy as np

from ssle_calib_ros.tracking.search import shrink
from ssle_common import geometry
from ssle_common.geometry import RECTIFIED_SIZE_PX, Pinhole, ScopePose
from ssle_common.lens import Lens


class Rectifier:
    """Undistorts and de-rotates, so that `camera` holds however the scope turns or zooms."""

    def __init__(self, lens: Lens) -> None:
        self.camera = Pinhole.covering(lens, RECTIFIED_SIZE_PX)
        self._field = geometry.ray_to_field(lens, *self.camera.lens_rays())
        self._pitch_radii = lens.focal_length_radii / self.camera.focal_px

    def rectify(self, image: np.ndarray, pose: ScopePose | None) -> np.ndarray:
        """uint8 `(512, 512)`; black where the sensor does not reach, and all over with no pose."""
        if pose is None:
            return np.zeros((RECTIFIED_SIZE_PX, RECTIFIED_SIZE_PX), np.uint8)
        # Bilinear sampling spans two pixels. Past that it would alias and waste light.
        factor = max(1, int(self._pitch_radii * pose.boundary.radius_px / 1.5))
        if factor > 1:
            image = shrink(image, factor)
        # The lens frame lies in the image by an affine map, which three points fix.
        basis = np.array(pose.field_to_pixel(np.array((1, 0, 0)), np.array((0, 1, 0))))
        x, y = (
            cv2.addWeighted(self._field[0], a - origin, self._field[1], b - origin, origin)
            for a, b, origin in (basis + 0.5) / factor - 0.5
        )
        return cv2.remap(image, x, y, cv2.INTER_LINEAR)
