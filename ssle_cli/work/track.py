"""`ssle track`: every frame of an input, in order, without ROS."""

import cmath
import json
import math

import numpy as np
from tqdm import tqdm

from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.tracker import Track, Tracker
from ssle_calib_ros.tracking.orbit import Orbit
from ssle_cli.progress import readable_frames
from ssle_common.frames import Frame, FrameSource
from ssle_common.rig import load_optics


def track_frames(source: FrameSource, rig_name: str | None, as_json: bool) -> None:
    optics = load_optics(rig_name) if rig_name else None
    tracker = Tracker(optics)
    for frame, image in readable_frames(source):
        if not source.is_sequence:
            tracker.reset()
        track = tracker.track(image, frame.stamp_ns, frame.encoder_rad)
        orbit, pose = tracker.inspector.orbit, track.pose or track.coasted_pose
        K = raw_camera(optics.lens, pose).K if optics and pose else None
        tqdm.write(_track_json(frame, track, orbit, K) if as_json else _track_text(frame, track))


def _track_json(frame: Frame, track: Track, orbit: Orbit | None, K: np.ndarray | None) -> str:
    def rounded(*values: float) -> list[float]:
        return [round(value, 4) for value in values]

    boundary, angle_rad, ellipse = track.boundary, track.notch_angle_rad, None
    if boundary and boundary.stretch:
        stretch, turn_rad = cmath.polar(boundary.stretch)
        half_axes = rounded(*(boundary.radius_px * (1 + s) for s in (stretch, -stretch)))
        ellipse = {"half_axes": half_axes, "angle_deg": round(math.degrees(turn_rad) / 2 % 180, 4)}
    angle_deg = None if angle_rad is None else round(math.degrees(angle_rad), 4) % 360
    return json.dumps(
        {
            "name": frame.name,
            "center": rounded(*boundary.center_px) if boundary else None,
            "radius": round(boundary.radius_px, 4) if boundary else None,
            "notch_angle_deg": angle_deg,
            "stamp_ns": frame.stamp_ns,
            "problem": track.problem,
            "confidence": round(track.confidence, 2),
            "notch_confidence": round(track.notch_confidence, 2),
            "angle_source": track.angle_source,
            "ellipse": ellipse,
            "rotation_center": rounded(*orbit.pivot_px) if orbit else None,
            "anomaly": track.anomaly.value if track.anomaly else None,
            "focal_px": None if K is None else round(float(K[0, 0] + K[1, 1]) / 2, 4),
            "principal_point": None if K is None else rounded(*K[:2, 2].tolist()),
        }
    )


def _track_text(frame: Frame, track: Track) -> str:
    parts = []
    if track.boundary:
        x, y = track.boundary.center_px
        parts.append(f"centre ({x:.2f}, {y:.2f}), radius {track.boundary.radius_px:.2f} px")
    if track.notch_angle_rad is not None:
        source = "" if track.angle_source == "notch" else f" ({track.angle_source})"
        parts.append(f"notch at {math.degrees(track.notch_angle_rad):.3f}°{source}")
    if track.boundary:
        parts.append(f"confidence {track.confidence:.2f}")
    if track.problem:
        parts.append(track.problem)
    return f"{frame.name}: {', '.join(parts)}"
