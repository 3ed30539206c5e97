"""Where a recording says that the scope was: in a pose file, or on its bag's `/tf`."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ssle_common import names
from ssle_common.bags.robot_log import RobotLog
from ssle_common.errors import InputError
from ssle_common.frames import FrameSource, stamp_of
from ssle_common.lens import Lens
from ssle_common.robot.links import Transform, roll_transforms, tip_transform
from ssle_common.robot.poses import matrix_of
from ssle_common.robot.transforms import MAX_GAP_NS, PoseLog, TransformTree
from ssle_common.robot.tum import read_tum
from ssle_common.ros import records

Arm = Callable[[int, int | None, float], np.ndarray | None]
"""From a frame's number, its stamp and the roll to the pose of the scope's optical frame."""


def arm_of(
    source: FrameSource,
    lens: Lens,
    poses: Path | None,
    base_frame: str | None,
    mount: Transform | None = None,
) -> Arm | None:
    """Ask it about frames in their order. Raises `InputError`."""
    if poses:
        return _from_file(source, poses)
    if not source.bag:
        if base_frame or mount:
            what = "a base frame" if base_frame else "a hand-eye file"
            raise InputError(f"{source.path}: {what} was given, but this is not a rosbag")
        return None
    log, base = RobotLog.for_mount(source.bag, mount), base_frame or names.BASE_FRAME
    tree = RecordedTree(log, mount)
    if (base_frame or mount) and (gap := tree.first_gap(base, names.OWN_FRAMES)):
        raise InputError(f"{source.path}: its /tf does not reach the scope: {gap}")

    def arm(_index: int, stamp_ns: int | None, roll_rad: float) -> np.ndarray | None:
        """Below the mount, our tracking replaces `/tf`."""
        assert stamp_ns is not None
        tree.read_past(stamp_ns, names.OWN_FRAMES)
        below = {link: T_mount_scope(link, lens, roll_rad) for link in names.MOUNT_LINKS.values()}
        below |= {names.SCOPE_FRAME: np.eye(4), names.CAMERA_FRAME: T_camera_scope(roll_rad)}
        for frame, T_frame_scope in below.items():
            if (T_base_frame := tree.lookup(base, frame, stamp_ns)) is not None:
                return T_base_frame @ T_frame_scope
        return None

    return arm


def T_camera_scope(roll_rad: float) -> np.ndarray:
    """From the scope's optical frame to the raw image's."""
    return matrix_of(roll_transforms(roll_rad, True)[1]).T


def T_mount_scope(mount_link: str, lens: Lens, roll_rad: float) -> np.ndarray:
    """From the scope's optical frame to the link that the arm holds."""
    joint = roll_transforms(roll_rad if mount_link == names.HEAD_LINK else 0.0, True)[0]
    return matrix_of(joint) @ matrix_of(tip_transform(lens))


class RecordedTree(TransformTree):
    """A bag's `/tf`, read in step with its frames."""

    def __init__(self, log: RobotLog, mount: Transform | None = None) -> None:
        super().__init__()
        self._moving, self._read_ns = log.transforms(), 0
        for message in (*log.static, *records.tf([mount] if mount else []).transforms):
            self.add(message, static=True)

    def read_past(self, stamp_ns: int, frames: Sequence[str]) -> None:
        """Until the links above these frames are known at that time."""
        while self._read_ns <= stamp_ns + MAX_GAP_NS and (message := next(self._moving, None)):
            self.add(message, static=False)
            # Other links may keep other clocks.
            if any(message.child_frame_id.lstrip("/") in self.chain(each) for each in frames):
                self._read_ns = stamp_of(message)

    def first_gap(self, base_frame: str, frames: Sequence[str]) -> str | None:
        """Read until one of the frames connects with the base. If none ever does, say why."""
        while not any(self.connects(base_frame, frame) for frame in frames):
            if (message := next(self._moving, None)) is None:
                return self.gap(base_frame, max(frames, key=lambda frame: len(self.chain(frame))))
            self.add(message, static=False)
        return None


def _from_file(source: FrameSource, path: Path) -> Arm:
    """By stamp for a bag. Images and videos take one line each."""
    rows, log = read_tum(path), PoseLog()
    stamped = source.bag is not None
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
