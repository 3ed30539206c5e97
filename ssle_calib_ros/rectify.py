"""Raw frames to the scope's optical frame, and the raw camera in the terms of stock ROS tools."""

import cv2
import numpy as np

from ssle_calib_ros.search import shrink
from ssle_common import geometry
from ssle_common.geometry import RECTIFIED_SIZE_PX, Pinhole, ScopePose
from ssle_common.rig import Lens


class Rectifier:
    """Undistorts and de-rotates, so that `camera` holds however the scope turns or zooms."""

    def __init__(self, lens: Lens) -> None:
        self.camera = Pinhole.covering(lens, RECTIFIED_SIZE_PX)
        self._field = geometry.ray_to_field(lens, *self.camera.lens_rays())
        self._pitch_radii = lens.focal_length_radii / self.camera.focal_px

    def rectify(self, image: np.ndarray, pose: ScopePose) -> np.ndarray:
        """uint8 `(512, 512)`; black where the sensor does not reach."""
        # Bilinear sampling spans two pixels. Past that it would alias and waste light.
        factor = max(1, int(self._pitch_radii * pose.boundary.radius_px / 1.5))
        if factor > 1:
            image = shrink(image, factor)
        # The lens frame lies in the image by a similarity, which three points fix.
        basis = np.array(pose.field_to_pixel(np.array((1, 0, 0)), np.array((0, 1, 0))))
        x, y = (
            cv2.addWeighted(self._field[0], a - origin, self._field[1], b - origin, origin)
            for a, b, origin in (basis + 0.5) / factor - 0.5
        )
        return cv2.remap(image, x, y, cv2.INTER_LINEAR)


def raw_camera_matrix(lens: Lens, pose: ScopePose) -> np.ndarray:
    """K of the raw image, with the principal point where this turn of the scope has put it."""
    focal_px = lens.focal_length_radii * pose.boundary.radius_px
    x, y = pose.field_to_pixel(*lens.principal_point_radii)
    return np.array([[focal_px, 0, x], [0, focal_px, y], [0, 0, 1]])


def rational_polynomial(lens: Lens) -> np.ndarray:
    """OpenCV's `(k1, k2, p1, p2, k3, k4, k5, k6)` for the lens's division model.

    The division model undistorts and OpenCV's distorts, so no coefficient carries over. The fit
    reaches past the boundary, since stock tools also map the corners of the image.
    """
    reach = geometry.field_extent(lens) * (2.0 if lens.division_xi <= 0 else 1.05)
    ray = np.linspace(0, reach, 200)[1:]
    ratio = geometry.distort(ray, 0.0, lens.division_xi)[0] / ray
    powers = ray[:, None] ** np.array((2, 4, 6))
    design = np.hstack((powers, -ratio[:, None] * powers))
    k1, k2, k3, k4, k5, k6 = np.linalg.lstsq(design, ratio - 1, rcond=1e-10)[0]
    return np.array((k1, k2, 0, 0, k3, k4, k5, k6))
