"""Which known lens is mounted, from its notches, its boundary's shape and the way it turns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ssle_calib_ros.tracker import MIN_SIDE_PX
from ssle_calib_ros.tracking.anomalies import MAX_OUT_OF_ROUND_RADII, q_tolerance_radii
from ssle_calib_ros.tracking.finder import Finder
from ssle_calib_ros.tracking.notch import find_notch
from ssle_calib_ros.tracking.orbit import Sighting, commonest_zoom, steady_run
from ssle_calib_ros.tracking.rim import Rim
from ssle_common.frames import Frame
from ssle_common.geometry import NOTCH_UP_RAD, ScopePose
from ssle_common.lens import Lens, Notch

MAX_KEYFRAMES = 36


@dataclass(frozen=True)
class Keyframe:
    image: np.ndarray
    rim: Rim
    encoder_rad: float | None
    has_notch: bool


@dataclass(frozen=True)
class Match:
    fits: bool | None
    """None if the frames cannot tell."""
    words: str


def keyframes(frames: Iterable[tuple[Frame, np.ndarray]], pixel_stretch: float) -> list[Keyframe]:
    """The first frames that show the scope at different angles. It reads no further."""
    finder, kept = Finder((Notch(),), pixel_stretch), list[Keyframe]()
    found, last = None, None
    for frame, image in frames:
        if min(image.shape) < MIN_SIDE_PX:
            continue
        if found := finder.find(image, found.rim.outline if found else None, pixel_stretch):
            angle_rad = found.notch.angle_rad if found.notch else frame.encoder_rad
            sighting = Sighting(found.rim.outline, angle_rad)
            if last is None or sighting.differs(last):
                kept.append(Keyframe(image, found.rim, frame.encoder_rad, bool(found.notch)))
                last = sighting
        if len(kept) == MAX_KEYFRAMES:
            break
    return kept


def match_lens(lens: Lens, frames: list[Keyframe], pixel_stretch: float) -> Match:
    sightings, misfits, notched = [], [], []
    for frame in frames:
        rim, fit = frame.rim, None
        if lens.notches and (fit := find_notch(frame.image, rim, lens.notches)):
            angle_rad = fit.angle_rad
        elif frame.encoder_rad is not None and not lens.notches:
            angle_rad = frame.encoder_rad + NOTCH_UP_RAD
        else:
            angle_rad = None
        pose = ScopePose.from_outline(rim.outline, angle_rad or 0.0, pixel_stretch)
        if angle_rad is not None or not any(lens.stop_stretch):
            rim = rim.shaped(pose.outline(complex(*lens.stop_stretch)).stretch)
            misfits.append(rim.out_of_round_px / rim.outline.radius_px)
        if frame.has_notch or (rim.in_view == 1 and lens.notches):
            notched.append(fit is not None)
        sightings.append(
            Sighting(pose.boundary, None if angle_rad is None else pose.notch_angle_rad)
        )

    if notched and np.mean(notched) < 0.3:
        return Match(False, "its notches differ")
    if misfits and np.median(misfits) > MAX_OUT_OF_ROUND_RADII:
        return Match(False, "the shape of its boundary differs, or the scope is badly seated")
    if not (q_radii := lens.rotation_center_radii):
        return Match(None, "its file has no rotation centre")
    orbit = steady_run([sightings[index] for index in commonest_zoom(sightings)])[0]
    tolerance = q_tolerance_radii(lens)
    if orbit is None or orbit.error_radii > tolerance:
        return Match(None, "the scope has not turned far enough at one zoom")
    distance = orbit.distance_radii(q_radii)
    return Match(distance < tolerance + orbit.error_radii, f"Q is {distance:.4f} radii away")
