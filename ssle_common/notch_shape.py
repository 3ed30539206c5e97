"""A notch's outline as geometry, for the tracker's templates and the simulator's field stop."""

import math

import numpy as np

from ssle_common.lens import Notch

TRIANGLE = ((-1.0, 0.0), (0.0, 1.0), (1.0, 0.0))


def mean_width_rad(notch: Notch) -> float:
    across, out = np.transpose(notch.outline or TRIANGLE)
    area = abs(np.diff(across) @ (out[1:] + out[:-1])) / 2
    return float(area) * math.radians(notch.half_width_deg)


def corners(notch: Notch) -> np.ndarray:
    """Complex, in radii, and turned so that the notch lies on +x."""
    across, out = np.transpose(notch.outline or TRIANGLE)
    return (1 + out * notch.height_radii) * np.exp(1j * across * math.radians(notch.half_width_deg))


def inside_stop(notch: Notch, points: np.ndarray) -> np.ndarray:
    """Signed distance to the edge of the unit disc and this notch, positive where light passes.

    `points` are given as `corners` are.
    """
    outline = corners(notch)
    from_start, edges = points[..., None] - outline[:-1], np.diff(outline)
    along = ((from_start * edges.conj()).real / (abs(edges) ** 2 + 1e-30)).clip(0, 1)
    distance = abs(from_start - along * edges).min(-1)
    # Closed through the disc's centre, the outline winds once around each point within it.
    spokes = np.r_[0, outline, 0] - points[..., None]
    within = abs(np.angle(spokes[..., 1:] * spokes[..., :-1].conj()).sum(-1)) > math.pi
    return np.maximum(1 - abs(points), np.where(within, distance, -distance))
