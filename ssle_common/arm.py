"""Where a recording says that the scope was: in a pose file, or on its bag's `/tf`."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ssle_common import names
from ssle_common.errors import InputError
from ssle_common.frames import FrameSource
from ssle_common.lens import Lens
from ssle_common.links import Transform, roll_transforms, tip_transform
from ssle_common.poses import from_quaternion
from ssle_common.transforms import MAX_GAP_NS, PoseLog, TransformTree
from ssle_common.tum import read_tum

Arm = Callable[[int, int | None, float], np.ndarray | None]
"""From a frame's number, its stamp and the roll to the pose of the scope's optical frame."""
OWN_FRAMES = (names.HEAD_LINK, names.SCOPE_LINK, names.SCOPE_FRAME, names.CAMERA_FRAME)


def arm_of(
    source: FrameSource, lens: Lens, poses: Path | None, base_frame: str | None
) -> Arm | None:
    """Ask it about frames in their order. Raises `InputError`."""
    if poses:
        return _from_file(source, poses)
    if not source.transforms:
        if base_frame:
            raise InputError(f"{source.path}: a base frame was given, but this is not a rosbag")
        return None
    if base_frame:
        _check_connected(source, base_frame)
    return _from_bag(source, lens, base_frame or names.BASE_FRAME)


def T_camera_scope(roll_rad: float) -> np.ndarray:
    """From the scope's optical frame to the raw image's."""
    return np.linalg.inv(_matrix(roll_transforms(roll_rad, True)[1]))


def _from_file(source: FrameSource, path: Path) -> Arm:
    """By stamp for a bag. Images and videos take one line each."""
    rows, log = read_tum(path), PoseLog()
    stamped = source.transforms is not None
    if not stamped and source.count not in (None, len(rows)):
        raise InputError(f"{path}: has {len(rows)} poses for {source.count} frames")
    if stamped:
        first_ns, times_ns = next(source.frames()).stamp_ns or 0, [stamp for stamp, _ in rows]
        early, late = min(times_ns), max(times_ns)
        if not any(early <= (frame.stamp_ns or 0) <= late for frame in source.frames()):
            raise InputError(
                f"{path}: its times, {early / 1e9:.3f} to {late / 1e9:.3f} s, cover no frame "
                f"of the bag, which starts at {first_ns / 1e9:.3f} s"
            )
    for index, (stamp_ns, sample) in enumerate(sorted(rows) if stamped else rows):
        log.add(stamp_ns if stamped else index, sample)

    def arm(index: int, stamp_ns: int | None, roll_rad: float) -> np.ndarray | None:
        T_base_camera = log.at(index if stamp_ns is None else stamp_ns)
        return None if T_base_camera is None else T_base_camera @ T_camera_scope(roll_rad)

    return arm


def _check_connected(source: FrameSource, base_frame: str) -> None:
    assert source.transforms
    tree = TransformTree()
    for topic in ("/tf_static", "/tf"):
        for message in source.transforms(topic):
            tree.add(message, topic == "/tf_static")
            if any(tree.connects(base_frame, frame) for frame in OWN_FRAMES):
                return
    raise InputError(f"{source.path}: its /tf does not connect {base_frame} with the scope's links")


def _from_bag(source: FrameSource, lens: Lens, base_frame: str) -> Arm:
    """`/tf` is read in step with the frames. Below the mount, our tracking replaces it."""
    assert source.transforms
    tree, tip, read_ns = TransformTree(), _matrix(tip_transform(lens.view_angle_deg)), 0
    static, moving = (
        (
            t
            for t in source.transforms(topic)
            if not {t.header.frame_id, t.child_frame_id} <= {*OWN_FRAMES}
        )
        for topic in ("/tf_static", "/tf")
    )
    for message in static:
        tree.add(message, static=True)

    def arm(_index: int, stamp_ns: int | None, roll_rad: float) -> np.ndarray | None:
        nonlocal read_ns
        assert stamp_ns is not None
        while read_ns <= stamp_ns + MAX_GAP_NS and (message := next(moving, None)):
            tree.add(message, static=False)
            # Other links may keep other clocks.
            if any(message.child_frame_id.lstrip("/") in tree.chain(each) for each in OWN_FRAMES):
                read_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        joint = _matrix(roll_transforms(roll_rad, head_is_root=True)[0])
        below = (joint @ tip, tip, np.eye(4), T_camera_scope(roll_rad))
        for mount, T_mount_scope in zip(OWN_FRAMES, below, strict=True):
            if (T_base_mount := tree.lookup(base_frame, mount, stamp_ns)) is not None:
                return T_base_mount @ T_mount_scope
        return None

    return arm


def _matrix(link: Transform) -> np.ndarray:
    return from_quaternion((0, 0, 0), link.q_xyzw)
