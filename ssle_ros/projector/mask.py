"""The stripe mask: its period for a working range, and its drawing."""

import math
from dataclasses import dataclass

import numpy as np

from ssle_common.errors import InputError
from ssle_common.geometry import RECTIFIED_SIZE_PX
from ssle_ros.depth.carrier import MIN_PERIOD_PX, MIN_STRIPES


@dataclass(frozen=True)
class Design:
    period: float
    """As `mask.period` of the rig file: the tangent of the angle between stripes."""
    period_m: float
    diameter_m: float

    @property
    def stripes(self) -> float:
        return self.diameter_m / self.period_m

    def svg(self) -> bytes:
        """Black is opaque. A clear stripe starts at the middle, as a phase of 0 has it."""
        period, radius = 1000 * self.period_m, 500 * self.diameter_m
        half, count = 1.25 * radius, math.ceil(self.stripes / 2)
        clear = []
        for start in period * np.arange(-count, count):
            top, bottom = max(start, -radius), min(start + period / 2, radius)
            if top < bottom:
                a, b = (math.sqrt(radius**2 - y**2) for y in (top, bottom))
                arc = f"A{radius:.6f} {radius:.6f} 0 0 1"
                clear.append(
                    f'<path fill="white" d="M{-a:.6f} {top:.6f}H{a:.6f}{arc} {b:.6f} {bottom:.6f}'
                    f'H{-b:.6f}{arc} {-a:.6f} {top:.6f}Z"/>\n'
                )
        corner, side = f"{-half:.6f}", f"{2 * half:.6f}"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{side}mm" height="{side}mm" '
            f'viewBox="{corner} {corner} {side} {side}">\n'
            f'<rect fill="black" x="{corner}" y="{corner}" width="{side}" height="{side}"/>\n'
            f"{''.join(clear)}</svg>\n"
        ).encode()


def design_mask(
    baseline_m: float, range_m: tuple[float, float], focal_m: float, field_rad: float
) -> Design:
    """The finest stripes that shift by one period over the range, lighting this full angle."""
    period = baseline_m * (1 / range_m[0] - 1 / range_m[1])
    design = Design(period, focal_m * period, 2 * focal_m * math.tan(field_rad / 2))
    if design.stripes < MIN_STRIPES:
        raise InputError(
            f"only {design.stripes:.1f} stripes would fit, and depth needs {MIN_STRIPES}: "
            "shorten the range or the baseline"
        )
    if design.stripes > (most := RECTIFIED_SIZE_PX / MIN_PERIOD_PX):
        raise InputError(
            f"{design.stripes:.0f} stripes would fit, and depth resolves {most:.0f}: "
            "lengthen the range or the baseline"
        )
    return design
