"""What the network says of a window of frames."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimate:
    """In a unit of the network's own."""

    depth: np.ndarray
    """`(frames, depth_px, depth_px)`."""
    stddev: np.ndarray
    T_first_camera: np.ndarray
    half_view: float
