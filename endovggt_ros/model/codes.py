"""Frames and cameras, as the network takes and gives them."""

import cv2
import numpy as np

from endovggt_ros.model.config import ModelConfig
from ssle_common.robot.poses import from_quaternion, rotation_of


def network_image(image: np.ndarray, config: ModelConfig) -> np.ndarray:
    """A square RGB image, 0 outside its field, as uint8 `(channels, image_px, image_px)`."""
    size = (config.image_px,) * 2
    inside = (
        cv2.resize((image.max(-1) > 0).astype(np.float32), size, interpolation=cv2.INTER_AREA)
        > 0.99
    )
    small = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    if config.reads_pixels:
        small = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)[..., None]
    return (small.clip(min=1) * inside[..., None]).transpose(2, 0, 1)


def encode_cameras(T_first_camera: np.ndarray, half_view: float) -> np.ndarray:
    """`(frames, 4, 4)` to `(frames, 9)`. `half_view` is the tangent of half the field of view."""
    T = np.linalg.inv(T_first_camera)
    views_rad = np.full((len(T), 2), 2 * np.arctan(half_view))
    return np.hstack((T[:, :3, 3], rotation_of(T).as_quat(canonical=True), views_rad))


def decode_cameras(codes: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of `encode_cameras`, with the median field of view."""
    T = np.linalg.inv([from_quaternion(code[:3], code[3:7]) for code in codes])
    view_rad = np.median(codes[:, 7:]).clip(0.3, 2.4)
    return np.linalg.inv(T[0]) @ T, float(np.tan(view_rad / 2))
