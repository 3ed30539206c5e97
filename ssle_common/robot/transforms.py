"""Poses over time, and the tree of them that `/tf` describes. It needs no ROS."""

import bisect
from typing import Any

import numpy as np

from ssle_common.frames import stamp_of
from ssle_common.robot.poses import between, from_quaternion

MAX_GAP_NS = 250_000_000
"""Between the two samples around a stamp."""
RESTART_NS = 10**9
"""A stamp this far back means that a bag has started again."""
MAX_CHAIN = 100
Sample = tuple[float, ...]
"""Position, then quaternion xyzw."""


class PoseLog:
    def __init__(self, keep_ns: int | None = None) -> None:
        self._keep_ns = keep_ns
        self._stamps_ns: list[int] = []
        self._samples: list[Sample] = []

    def add(self, stamp_ns: int, sample: Sample) -> None:
        stamps = self._stamps_ns
        if self._keep_ns and stamps and stamp_ns < stamps[-1] - RESTART_NS:
            del stamps[:], self._samples[:]
        same = slice(bisect.bisect_left(stamps, stamp_ns), bisect.bisect_right(stamps, stamp_ns))
        stamps[same], self._samples[same] = [stamp_ns], [sample]
        if self._keep_ns and stamps[0] < stamp_ns - 2 * self._keep_ns:
            old = bisect.bisect_left(stamps, stamp_ns - self._keep_ns)
            del stamps[:old], self._samples[:old]

    def at(self, stamp_ns: int) -> np.ndarray | None:
        """None unless samples lie close around it: a pose is never extrapolated."""
        stamps, after = self._stamps_ns, bisect.bisect_left(self._stamps_ns, stamp_ns)
        if after < len(stamps) and stamps[after] == stamp_ns:
            return _matrix(self._samples[after])
        if (
            not 0 < after < len(stamps)
            or (gap_ns := stamps[after] - stamps[after - 1]) > MAX_GAP_NS
        ):
            return None
        first, second = map(_matrix, self._samples[after - 1 : after + 1])
        return between(first, second, (stamp_ns - stamps[after - 1]) / gap_ns)


class TransformTree:
    def __init__(self, keep_ns: int = 10 * 10**9) -> None:
        self._keep_ns = keep_ns
        self._links: dict[str, tuple[str, PoseLog | Sample]] = {}
        self.contested: set[str] = set()
        """Frames that have been given more than one parent."""

    def add(self, message: Any, static: bool) -> None:
        """A `geometry_msgs/TransformStamped`, from rclpy or from a bag. Ignores an invalid one."""
        t, q = message.transform.translation, message.transform.rotation
        sample = (t.x, t.y, t.z, q.x, q.y, q.z, q.w)
        if not (abs(t.x + t.y + t.z) < 1e9 and 0.9 < q.x**2 + q.y**2 + q.z**2 + q.w**2 < 1.1):
            return
        parent, child = message.header.frame_id.lstrip("/"), message.child_frame_id.lstrip("/")
        known_parent, log = self._links.get(child, ("", ()))
        if known_parent not in ("", parent):
            self.contested.add(child)
        if static:
            self._links[child] = parent, sample
            return
        if known_parent != parent or not isinstance(log, PoseLog):
            self._links[child] = parent, (log := PoseLog(self._keep_ns))
        log.add(stamp_of(message), sample)

    def frames(self) -> set[str]:
        return {name for child, link in self._links.copy().items() for name in (child, link[0])}

    def parent(self, frame: str) -> str | None:
        return self._links[frame][0] if frame in self._links else None

    def connects(self, target: str, source: str) -> bool:
        return self.chain(target)[-1] == self.chain(source)[-1]

    def gap(self, target: str, source: str) -> str | None:
        """If they do not connect, words that name the frame whose parent is missing."""
        if self.connects(target, source):
            return None
        if target not in self.frames():
            return f"no transform names the frame {target}"
        top = self.chain(source)[-1]
        return f"no transform gives {top} a parent, so it does not connect with {target}"

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray | None:
        """`T_target_source`; None if they do not connect, or a link has no sample for that time."""
        if not self.connects(target, source):
            return None
        chains, poses = (self.chain(target), self.chain(source)), []
        for chain, other in (chains, chains[::-1]):
            T_shared_frame = np.eye(4)
            for frame in (frame for frame in chain if frame not in other):
                link = self._links[frame][1]
                if (T := link.at(stamp_ns) if isinstance(link, PoseLog) else _matrix(link)) is None:
                    return None
                T_shared_frame = T @ T_shared_frame
            poses.append(T_shared_frame)
        return np.linalg.inv(poses[0]) @ poses[1]

    def chain(self, frame: str) -> list[str]:
        """From the frame up to its root."""
        chain = [frame.lstrip("/")]
        while chain[-1] in self._links and len(chain) < MAX_CHAIN:
            chain.append(self._links[chain[-1]][0])
        return chain


def _matrix(sample: Sample) -> np.ndarray:
    return from_quaternion(sample[:3], sample[3:])
