"""Random rigs, so that nothing comes to depend on the reference rig."""

import math

import cv2
import numpy as np

from ssle_common.distortion import distort
from ssle_common.geometry import rotate
from ssle_common.lens import Lens, Notch
from ssle_common.rig import Mask, Projector, Rig


def random_rig(rng: np.random.Generator) -> Rig:
    """A rig with 18 to 34 stripes in view, and its baseline in any direction."""
    uniform = rng.uniform
    lens = Lens(
        focal_length_radii=uniform(1.25, 2.1),
        division_xi=uniform(-0.4, -0.05),
        principal_point_radii=(uniform(-0.03, 0.03), uniform(-0.03, 0.03)),
        rotation_center_radii=(uniform(-0.03, 0.03), uniform(-0.03, 0.03)),
        notch=Notch(uniform(0.035, 0.06), uniform(2.0, 3.5)),
    )
    xi = uniform(-0.35, 0.0)
    rim_ray = lens.distortion.undistort(1 / lens.focal_length_radii, 0.0)
    field_radius = distort(*rim_ray, xi)[0]
    period = 2 * field_radius / rng.triangular(18, 23, 34)

    # The stripes lie within 20 degrees of square to the baseline.
    baseline_m, heading = uniform(0.003, 0.007), uniform(0, math.tau)
    skew = uniform(-0.35, 0.35) * rng.integers(2)
    x, y = rotate(0.0, baseline_m * rng.choice((-1, 1)), heading + skew)
    tilt = cv2.Rodrigues(np.radians([uniform(-2, 2), uniform(-2, 2), 0]))[0]
    turn = cv2.Rodrigues(np.array([0, 0, heading]))[0]
    rx, ry, rz = np.degrees(cv2.Rodrigues(tilt @ turn)[0].ravel())
    lit_radius = field_radius * rng.triangular(0.8, 0.95, 1.05)

    # Most of one period of disparity lies between the ends of the working range.
    span = uniform(0.8, 1.0) * period / (baseline_m * math.cos(skew))
    far_m = min(1 / (span * uniform(0.35, 0.9)), 0.4)
    return Rig(
        format_version=1,
        lens=lens,
        projector=Projector((x, y, uniform(-0.001, 0.001)), (rx, ry, rz), xi, lit_radius),
        mask=Mask(period, uniform(0, 1)),
        working_range_m=(1 / (1 / far_m + span), far_m),
    )
