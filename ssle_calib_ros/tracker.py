"""The scope's pose on every frame, and whether it is fit to measure with."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ssle_calib_ros.tracking.angles import Angle, AngleSources
from ssle_calib_ros.tracking.anomalies import MAX_OUT_OF_ROUND_RADII, Anomaly, Inspector
from ssle_calib_ros.tracking.finder import Finder, Finding
from ssle_calib_ros.tracking.orbit import Sighting
from ssle_calib_ros.tracking.pose_filter import PoseFilter
from ssle_calib_ros.tracking.rim import Rim
from ssle_common.errors import InputError
from ssle_common.geometry import Ellipse, ScopePose
from ssle_common.lens import Notch
from ssle_common.rig import Optics, Rig

MIN_SIDE_PX, MAX_SIDE_PX = 64, 16384
MIN_RADIUS_PX = 100
MAX_STDDEV_RADII = MAX_OUT_OF_ROUND_RADII / 2
USUAL_STEP_S = 1 / 30
"""For frames with no stamp."""
COAST_S = 0.3
MAX_COAST_STDDEV_PX = 2.0
SAME_OUTLINE_PX = 0.03
SOFT_RIM_RADII, MAX_FLANK_ERROR_RADII = 0.0045, 0.0024


@dataclass(frozen=True)
class Track:
    """One frame's result. In a sequence the numbers are filtered."""

    problem: str | None
    """Why the frame cannot be used to measure, in plain words; None if it can."""
    boundary: Ellipse | None = None
    notch_angle_rad: float | None = None
    """In the image, from the boundary's centre."""
    angle_source: str | None = None
    """Where that angle comes from: notch, encoder, fixed or coasted."""
    confidence: float = 0.0
    """The share of the rim in view whose edge lies on `boundary`; 0 if that is only coasted."""
    notch_confidence: float = 0.0
    """The notch's correlation with its template; 0 if none was seen."""
    pose: ScopePose | None = None
    """The lens frame, when this frame measured it precisely enough for metric work."""
    coasted_pose: ScopePose | None = None
    """Otherwise, for a moment after the last such frame, what the filter predicts."""
    anomaly: Anomaly | None = None


class Tracker:
    """Follows a sequence. Without `optics` it takes any outline, and one usual notch."""

    def __init__(self, optics: Optics | None = None) -> None:
        self._optics, self._lens = optics, optics.lens if optics else None
        self._pixel_stretch = optics.head.stretch if optics else 0.0
        self._stop_stretch = complex(*optics.lens.stop_stretch) if optics else 0j
        self.reset()

    def reset(self) -> None:
        """Forget earlier frames, when the next is unrelated."""
        self._finder = Finder(self._lens.notches if self._lens else (Notch(),), self._pixel_stretch)
        self._angles = AngleSources(self._optics)
        self.inspector = Inspector(self._lens, self._pixel_stretch)
        self._filter: PoseFilter | None = None
        self._shape: tuple[int, ...] = ()
        self._stamp_ns: int | None = None
        self._age_s = dict.fromkeys(("boundary", "angle", "pose"), math.inf)

    def track(
        self, image: np.ndarray, stamp_ns: int | None = None, encoder_rad: float | None = None
    ) -> Track:
        """`image` is uint8 `(height, width)`; `encoder_rad` the roll's encoder at its capture."""
        image = np.asarray(image)
        if image.ndim != 2 or image.dtype != np.uint8:
            raise InputError(f"the image is {image.dtype} {image.shape}, expected 2-D uint8")
        if min(image.shape) < MIN_SIDE_PX or max(image.shape) > MAX_SIDE_PX:
            return Track(f"a frame of {image.shape[1]}x{image.shape[0]} cannot be tracked")
        if encoder_rad is not None and not math.isfinite(encoder_rad):
            raise InputError(f"the encoder's angle is {encoder_rad}; give None for no angle")
        self._advance(image.shape, stamp_ns)
        if found := self._find(image, encoder_rad):
            track = self._measure(found, encoder_rad)
        else:
            track = Track("no scope boundary found")
        if anomaly := self.inspector.anomaly:
            self._age_s["pose"] = math.inf
            return replace(track, problem=self.inspector.words, pose=None, anomaly=anomaly)
        if track.pose:
            self._age_s["pose"] = 0.0
            return track
        return self._coast(track)

    def _advance(self, shape: tuple[int, ...], stamp_ns: int | None) -> None:
        step_s = USUAL_STEP_S
        if stamp_ns is not None and self._stamp_ns not in (None, stamp_ns):
            step_s = (stamp_ns - (self._stamp_ns or 0)) / 1e9
        if shape != self._shape or step_s < 0 or self._age_s["boundary"] > COAST_S:
            # Nothing that is known of the image still holds.
            self._age_s, self._filter = dict.fromkeys(self._age_s, math.inf), None
            self.inspector.lose_sight()
        self._shape, self._stamp_ns = shape, stamp_ns
        self._age_s = {name: age_s + step_s for name, age_s in self._age_s.items()}
        if self._filter:
            if self._age_s["angle"] > COAST_S:
                self._filter.forget_angle()
            self._filter.advance(min(step_s, COAST_S))

    def _find(self, image: np.ndarray, encoder_rad: float | None) -> Finding | None:
        """The rim, in the shape that the descriptor gives it at this angle."""
        if self._filter:
            guess, angle_rad = self._filter.outline, self._filter.angle_rad
            stretch = self._expected_stretch(guess, angle_rad)
            found = self._finder.find(image, guess, stretch or self._pixel_stretch, angle_rad)
        else:
            found = self._finder.find(image)
        if found is None:
            return None
        angle = self._angles.best(found.notch, encoder_rad)
        stretch = self._expected_stretch(found.rim.outline, angle.rad if angle else None)
        if stretch is None:
            return found
        rim = found.rim if stretch == found.rim.outline.stretch else found.rim.shaped(stretch)
        if rim.outline.distance_px(found.rim.outline) > SAME_OUTLINE_PX and found.notch:
            found = self._finder.with_notch(image, rim, found.notch, found.notch.angle_rad)
        if self._lens:
            self.inspector.check_shape(rim)
        return Finding(rim, found.notch)

    def _expected_stretch(self, outline: Ellipse, angle_rad: float | None) -> complex | None:
        if not self._stop_stretch:
            return self._pixel_stretch
        if angle_rad is None:
            return None
        return self._pose(outline, angle_rad).outline(self._stop_stretch).stretch

    def _measure(self, found: Finding, encoder_rad: float | None) -> Track:
        rim, angle = found.rim, self._angles.best(found.notch, encoder_rad)
        self._angles.compare(found.notch, encoder_rad)
        problem = self._problem(rim, angle) or self._false_rim(found)
        if angle and _has_disagreed(angle):
            angle = None
        if rim.stddev_px < MAX_STDDEV_RADII * rim.outline.radius_px:
            pose = self._pose(rim.outline, angle.rad if angle else 0.0)
            angle_rad = pose.notch_angle_rad if angle else None
            self.inspector.check_turn(
                Sighting(pose.boundary, angle_rad), angle.source if angle else None
            )

        smooth, fresh = self._filter or PoseFilter(rim.outline, rim.stddev_px), not self._filter
        self._filter, self._age_s["boundary"], smooth.q_radii = smooth, 0.0, self._q_radii()
        if angle:
            self._age_s["angle"] = 0.0
            smooth.correct_angle(angle.rad, angle.stddev_rad)
        if not fresh:
            smooth.correct_outline(rim.outline, rim.stddev_px)
        outline, angle_rad = smooth.outline, smooth.angle_rad
        if angle is None or angle_rad is None:
            return Track(problem, outline, confidence=rim.support)
        return Track(
            problem,
            outline,
            _direction_rad(outline, angle_rad),
            angle.source,
            rim.support,
            found.notch.confidence if found.notch else 0.0,
            None if problem else self._pose(outline, angle_rad),
        )

    def _coast(self, track: Track) -> Track:
        """Fill in what the frame lacks, if the filter knows the motion well enough."""
        smooth = self._filter
        if (
            not smooth
            or self._age_s["boundary"] > COAST_S
            or smooth.stddev_px > MAX_COAST_STDDEV_PX
        ):
            return track
        outline, angle_rad = smooth.outline, smooth.angle_rad
        track = replace(track, boundary=outline)
        if angle_rad is None or self._age_s["pose"] > COAST_S:
            return track
        if track.notch_angle_rad is None:
            direction_rad = _direction_rad(outline, angle_rad)
            track = replace(track, notch_angle_rad=direction_rad, angle_source="coasted")
        return replace(track, coasted_pose=self._pose(outline, angle_rad))

    def _pose(self, outline: Ellipse, angle_rad: float) -> ScopePose:
        return ScopePose.from_outline(outline, angle_rad, self._pixel_stretch)

    def _q_radii(self) -> complex:
        if self._lens and self._lens.rotation_center_radii:
            return complex(*self._lens.rotation_center_radii)
        return (self.inspector.orbit and self.inspector.orbit.q_radii) or 0j

    def _problem(self, rim: Rim, angle: Angle | None) -> str | None:
        radius_px = rim.outline.radius_px
        if angle is None and self._lens and not self._lens.notches:
            return (
                "this scope has no notch, and no angle came with the frame: it needs an angle "
                "topic at 10 Hz or more on the images' clock, or else head.fixed_roll_deg"
            )
        if angle is None:
            return "no notch found on the boundary"
        if radius_px < MIN_RADIUS_PX:
            return f"the boundary's radius is {radius_px:.0f} pixels, under {MIN_RADIUS_PX}"
        if _has_disagreed(angle):
            return f"no notch found on the boundary, and the {angle.source} angle disagreed with it"
        # An error in angle moves the average point of the field about half as far as the rim.
        loose = math.hypot(rim.stddev_px / radius_px, angle.stddev_rad / 2) > MAX_STDDEV_RADII
        if loose or (self._lens and rim.out_of_round_px > MAX_OUT_OF_ROUND_RADII * radius_px):
            return "the boundary or its notch is too faint or too unevenly lit to place precisely"
        return None

    def _false_rim(self, found: Finding) -> str | None:
        """Mist can end in a soft edge just inside the rim, which would tilt depth.

        The notch then stands too far out for its template.
        """
        rim, notch = found.rim, found.notch
        soft = rim.blur_px > SOFT_RIM_RADII * rim.outline.radius_px
        misfit = notch and (notch.soft or notch.flank_error_radii > MAX_FLANK_ERROR_RADII)
        if soft and misfit and isinstance(self._optics, Rig):
            return "the boundary is soft and does not fit its notch, as on a misted lens"
        return None


def _has_disagreed(angle: Angle) -> bool:
    return angle.source != "notch" and angle.stddev_rad / 2 > MAX_STDDEV_RADII


def _direction_rad(outline: Ellipse, angle_rad: float) -> float:
    """Where a point of the outline's unit circle lies in the image, seen from the centre."""
    x, y = Ellipse((0, 0), 1, outline.stretch).to_pixel(math.cos(angle_rad), math.sin(angle_rad))
    return math.atan2(y, x) % math.tau
