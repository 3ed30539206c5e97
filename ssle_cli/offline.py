"""`ssle track` and `ssle depth`: every frame of an input, in order, without ROS."""

import cmath
import json
import math
import os
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ssle_calib_ros.orbit import Orbit
from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.tracker import Track, Tracker
from ssle_cli.progress import readable_frames, say
from ssle_common.errors import InputError
from ssle_common.files import make_folder, write_file, write_image, write_ply
from ssle_common.frames import Frame, FrameSource
from ssle_common.names import SCOPE_FRAME
from ssle_common.rig import load_optics
from ssle_ros.depth.carrier import load_depth_rig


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


def measure_frames(source: FrameSource, rig_name: str, output: Path, model: Path | None) -> None:
    # Tracking alone starts faster without ONNX Runtime.
    from ssle_ros.pipeline import Pipeline

    rig = load_depth_rig(rig_name)
    _check_names(source, output)
    pipeline = Pipeline(rig, model, threads=min(4, os.cpu_count() or 1))
    camera = pipeline.estimator.camera
    frames = measured = 0
    for frame, image in readable_frames(source):
        if not frames:
            make_folder(output)
            intrinsics = {"frame": SCOPE_FRAME, "size_px": camera.size_px, "K": camera.K.tolist()}
            write_file(output / "depth_camera.json", json.dumps(intrinsics).encode())
        if not source.is_sequence:
            pipeline.reset()
        measurement = pipeline.measure(image, frame.stamp_ns, frame.encoder_rad)
        depth, stem = measurement.depth, Path(frame.name).stem
        write_ply(output / f"{stem}.ply", measurement.camera_points_m())
        write_image(output / f"{stem}_depth.tiff", depth.depth_m)
        write_image(output / f"{stem}_preview.png", depth.preview(rig.working_range_m))
        if depth.problem:
            say(f"{frame.name}: no points: {depth.problem}")
        if depth.too_near:
            note = "too near: a surface is nearer than the working range, and gives no points"
            say(f"{frame.name}: {note}")
        frames, measured = frames + 1, measured + bool((depth.depth_m > 0).any())
    say(f"{output}: {measured} of {frames} frames have points")


def _check_names(source: FrameSource, output: Path) -> None:
    """Refuse to let one result overwrite another, or to mix results with their inputs."""
    if source.is_sequence:
        return
    if output.resolve() == source.path.resolve():
        raise InputError(f"{output}: the results would become inputs; choose another folder")
    names: dict[str, str] = {}
    for frame in source.frames():
        stem = Path(frame.name).stem
        if names.setdefault(stem, frame.name) != frame.name:
            raise InputError(
                f"{source.path}: {names[stem]} and {frame.name} would share {stem}.ply"
            )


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
