"""Placing the lens frame in each shot: the stop's shape and notches, and the scope's angle."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ssle_calib_ros.calibration.notches import learn_notches
from ssle_calib_ros.calibration.shots import Shot
from ssle_calib_ros.tracking.anomalies import MAX_OUT_OF_ROUND_RADII
from ssle_calib_ros.tracking.notch import find_notch
from ssle_calib_ros.tracking.orbit import Sighting
from ssle_calib_ros.tracking.rim import Rim
from ssle_common.errors import WorkError
from ssle_common.geometry import NOTCH_UP_RAD, Ellipse, ScopePose
from ssle_common.lens import Head, Notch

ROUND_RADII = MAX_OUT_OF_ROUND_RADII / 3
MAX_MISFIT_RADII = 3 * MAX_OUT_OF_ROUND_RADII
MAX_FIXED_TURN_RAD = math.radians(0.5)


@dataclass(frozen=True)
class View:
    shot: Shot
    pose: ScopePose

    @property
    def fields(self) -> np.ndarray:
        """`(2, n)`: the board's points in the 2-D lens frame."""
        return np.array(self.pose.pixel_to_field(*self.shot.detection.pixels.T))


@dataclass(frozen=True)
class Survey:
    """All that the boundary tells, before any board is looked at."""

    head: Head
    stop_stretch: complex
    notches: tuple[Notch, ...]
    views: list[View]
    unturned: list[Sighting]
    """The boundaries of shots with no angle. Their centres still help to find Q."""
    skipped: list[str]
    """A line for each shot that is not among the views."""


def survey(shots: Sequence[Shot], fixed: bool) -> list[Survey]:
    """One result, or two where one angle cannot tell an elliptical stop from oblong pixels.

    `fixed` declares that the scope does not turn. Raises `WorkError`.
    """
    notches = learn_notches(shots)
    angles = [_notch_angle(shot, shot.rim, notches) for shot in shots]
    seen = [angle for angle in angles if angle is not None]
    if notches and not seen and not fixed:
        raise WorkError(
            "the marks on the boundary cannot be told apart, or are too faint to place: "
            "light the rim, or give --angle-topic or --fixed"
        )
    notches, roll_deg = notches if seen else (), None
    if fixed:
        fixed_rad = cmath.phase(np.exp(1j * np.array(seen or [NOTCH_UP_RAD])).mean())
        if any(abs(math.remainder(a - fixed_rad, math.tau)) > MAX_FIXED_TURN_RAD for a in seen):
            raise WorkError("--fixed was given, but the notch shows that the scope has turned")
        roll_deg = round(math.degrees(math.remainder(fixed_rad - NOTCH_UP_RAD, math.tau)), 3)
        angles = [fixed_rad if angle is None else angle for angle in angles]
    elif not notches:
        angles = [None if s.encoder_rad is None else s.encoder_rad + NOTCH_UP_RAD for s in shots]
    if all(angle is None for angle in angles):
        raise WorkError(
            "no notch shows on the boundary, so the scope's angle is unknown: turn the notch into "
            "view and light it, or give an encoder's --angle-topic, or --fixed if it never turns"
        )
    return [
        _place(shots, angles, Head(round((1 - h) / (1 + h), 5), roll_deg), stop, notches)
        for h, stop in _shapes(shots, angles)
    ]


def _notch_angle(shot: Shot, rim: Rim, notches: tuple[Notch, ...]) -> float | None:
    fit = find_notch(shot.image, rim, notches) if notches else None
    return fit.angle_rad if fit else None


def _shapes(shots: Sequence[Shot], angles: list[float | None]) -> list[tuple[float, complex]]:
    """The pixels' stretch, which stays in the image, and the stop's, which turns with the scope."""
    rims = [s.rim for s, angle in zip(shots, angles, strict=True) if angle is not None]
    if np.median([rim.out_of_round_px / rim.outline.radius_px for rim in rims]) < ROUND_RADII:
        return [(0.0, 0j)]
    stretches = np.array([rim.free_outline.stretch for rim in rims])
    turns = np.exp(2j * np.array([angle for angle in angles if angle is not None]))
    if abs(turns.mean()) < 0.9:
        lever = 1 - turns * turns.mean().conjugate()
        pixels = [float(np.vdot(lever, stretches).real / np.vdot(lever, lever).real)]
    else:
        pixels = [0.0, float(stretches.real.mean())]
    shapes = []
    for h in dict.fromkeys(h if abs(h) > MAX_OUT_OF_ROUND_RADII else 0.0 for h in pixels):
        stops = np.array([Ellipse((0, 0), 1, h).stretch_to(s) for s in stretches]) / turns
        stop = complex(np.median(stops.real).round(5), np.median(stops.imag).round(5))
        shapes.append((h, stop if abs(stop) > ROUND_RADII else 0j))
    return shapes


def _place(
    shots: Sequence[Shot],
    angles: list[float | None],
    head: Head,
    stop: complex,
    notches: tuple[Notch, ...],
) -> Survey:
    result = Survey(head, stop, notches, [], [], [])
    for shot, angle_rad in zip(shots, angles, strict=True):
        pose = ScopePose.from_outline(shot.rim.outline, angle_rad or 0.0, head.stretch)
        if angle_rad is None:
            result.unturned.append(Sighting(pose.boundary, None))
            cause = "no notch found" if notches else "the angle topic has no sample at its stamp"
            result.skipped.append(f"{shot.name}: skipped: {cause}")
            continue
        rim = shot.rim.shaped(pose.outline(stop).stretch)
        if rim.out_of_round_px > MAX_MISFIT_RADII * rim.outline.radius_px:
            result.skipped.append(f"{shot.name}: skipped: its boundary differs; badly seated?")
            continue
        angle_rad = _notch_angle(shot, rim, notches) or angle_rad
        result.views.append(
            View(shot, ScopePose.from_outline(rim.outline, angle_rad, head.stretch))
        )
    return result
