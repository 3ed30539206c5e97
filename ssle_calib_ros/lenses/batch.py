"""One descriptor for a batch of like lenses."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from ssle_common.distortion import COEFFICIENTS, Distortion
from ssle_common.errors import InputError
from ssle_common.fields import describe
from ssle_common.lens import Lens, Spread, distortion_key

SAME_LAYOUT_DEG, SAME_VIEW_DEG = 2.0, 5.0
SAME_FOCAL = 0.1


def batch_mean(lenses: Mapping[Path, Lens]) -> Lens:
    """The mean, with the sample standard deviations as its `stddev`, and the first's notches.

    It has a Q only if every lens has one. Raises `InputError` for lenses of different makes.
    """
    if len(lenses) < 2:
        raise InputError("a batch needs at least two lenses")
    (first_path, first), *others = lenses.items()
    for path, lens in others:
        if difference := _difference(first, lens):
            raise InputError(f"{path}: its {difference} from that of {first_path}")

    def mean(values: list) -> tuple:
        return tuple(np.mean(values, 0).round(7).tolist())

    def stddev(values: list) -> tuple:
        return tuple(np.std(values, 0, ddof=1).round(7).tolist())

    focals = [[lens.focal_length_radii] for lens in lenses.values()]
    distortions = [lens.distortion.coefficients for lens in lenses.values()]
    principals = [lens.principal_point_radii for lens in lenses.values()]
    centers = [lens.rotation_center_radii for lens in lenses.values()]
    try:
        return Lens(
            focal_length_radii=mean(focals)[0],
            **distortion_key(Distortion(first.distortion.model, mean(distortions))),
            principal_point_radii=mean(principals),
            rotation_center_radii=mean(centers) if all(centers) else None,
            view_angle_deg=mean([[lens.view_angle_deg] for lens in lenses.values()])[0],
            view_yaw_deg=mean([[lens.view_yaw_deg] for lens in lenses.values()])[0],
            shaft_offset_m=mean([lens.shaft_offset_m for lens in lenses.values()]),
            stop_stretch=mean([lens.stop_stretch for lens in lenses.values()]),
            notch=first.notch,
            other_notches=first.other_notches,
            stddev=Spread(
                focal_length_radii=stddev(focals)[0],
                distortion=stddev(distortions),
                principal_point_radii=stddev(principals),
                rotation_center_radii=stddev(centers) if all(centers) else None,
            ),
        )
    except ValidationError as error:
        raise InputError(f"the lenses are too unlike to average: {describe(error)}") from error


def _difference(a: Lens, b: Lens) -> str | None:
    if a.distortion.model != b.distortion.model:
        return "distortion model differs (calibrate all with one --model)"
    if abs(b.focal_length_radii / a.focal_length_radii - 1) > SAME_FOCAL:
        return f"focal length differs by over {SAME_FOCAL:.0%}"
    if abs(a.view_angle_deg - b.view_angle_deg) > SAME_VIEW_DEG:
        return "view angle differs"
    placed = (
        any(
            abs(math.remainder(m.angle_deg - n.angle_deg, 360)) < SAME_LAYOUT_DEG for m in a.notches
        )
        for n in b.notches
    )
    if len(a.notches) != len(b.notches) or not all(placed):
        return "layout of notches differs"
    return None


def batch_table(mean: Lens) -> list[str]:
    """A line for each number of a `batch_mean`."""
    spread, rows = mean.stddev, [f"{'':20}{'mean':>11}{'stddev':>11}{'variance':>11}"]
    if spread is None:
        return rows
    groups = (
        (["focal length"], [mean.focal_length_radii], [spread.focal_length_radii]),
        (COEFFICIENTS[mean.distortion.model], mean.distortion.coefficients, spread.distortion),
        (["O x", "O y"], mean.principal_point_radii, spread.principal_point_radii),
        (["Q x", "Q y"], mean.rotation_center_radii or (), spread.rotation_center_radii or ()),
    )
    for group in groups:
        rows += [f"{n:20}{v:11.6f}{s:11.6f}{s * s:11.2e}" for n, v, s in zip(*group, strict=False)]
    return rows
