"""The calibration as the YAML file that `camera_info_manager` and camera drivers load."""

import math

import numpy as np
import yaml

from ssle_calib_ros.calibration.views import View
from ssle_calib_ros.raw_camera import raw_camera
from ssle_common.lens import Lens


def camera_info_yaml(lens: Lens, view: View) -> bytes:
    """Such a file cannot turn with the scope: it holds for this view's head, zoom and angle."""

    def matrix(values: np.ndarray) -> dict:
        rows, columns = np.atleast_2d(values).shape
        return {"rows": rows, "cols": columns, "data": values.ravel().tolist()}

    camera, (height, width) = raw_camera(lens, view.pose), view.shot.image.shape
    content = {
        "image_width": width,
        "image_height": height,
        "camera_name": "ssle",
        "camera_matrix": matrix(camera.K),
        "distortion_model": camera.distortion_model,
        "distortion_coefficients": matrix(camera.D),
        "rectification_matrix": matrix(np.eye(3)),
        "projection_matrix": matrix(np.c_[camera.K, np.zeros(3)]),
    }
    note = f"# Only for a roll of {math.degrees(view.pose.roll_rad):.1f} degrees, and this zoom.\n"
    return (note + yaml.safe_dump(content, sort_keys=False, default_flow_style=None)).encode()
