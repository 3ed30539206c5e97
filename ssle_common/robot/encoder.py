"""The roll's encoder: `JointState` samples, looked up at an image's stamp."""

import bisect
import math
from typing import Any

from ssle_common.names import ROLL_JOINT

MAX_ANGLE_RAD = 1e6
MAX_GAP_NS = 120_000_000
"""Between the two samples around a stamp."""
MAX_AHEAD_NS = 40_000_000
"""An image may be this much newer than the last sample."""


class EncoderLog:
    """`joint` picks among a message's joints; empty takes the roll joint, or the only one."""

    def __init__(self, joint: str = "", keep: int | None = None) -> None:
        self._joint, self._keep = joint, keep
        self._stamps_ns: list[int] = []
        self._angles_rad: list[float] = []
        self.problem: str | None = "no JointState arrives"
        """Why there is no sample yet."""

    def add(self, message: Any, stamp_ns: int) -> None:
        """A `sensor_msgs/JointState`, from rclpy or from a bag. Others may share its topic."""
        names, positions = list(message.name), list(message.position)
        joint = self._joint or ROLL_JOINT
        index = names.index(joint) if joint in names else 0
        ours = joint in names or (not self._joint and len(positions) == 1)
        if not (ours and index < len(positions) and abs(positions[index]) < MAX_ANGLE_RAD):
            if self.problem:
                wanted = (
                    f"of {self._joint}" if self._joint else "of one joint alone; name the joint"
                )
                self.problem = f"its messages, for {', '.join(names)}, hold no position {wanted}"
            return
        # Keep to this joint, should a gripper's one joint come on the same topic.
        self._joint, self.problem = names[index] if names else "", None
        if self._stamps_ns and stamp_ns <= self._stamps_ns[-1]:  # A bag has started again.
            start = bisect.bisect_left(self._stamps_ns, stamp_ns)
            del self._stamps_ns[start:], self._angles_rad[start:]
        # Some encoders wrap at a full turn.
        last_rad = self._angles_rad[-1] if self._angles_rad else positions[index]
        self._stamps_ns.append(stamp_ns)
        self._angles_rad.append(last_rad + math.remainder(positions[index] - last_rad, math.tau))
        if self._keep and len(self._stamps_ns) > 2 * self._keep:
            del self._stamps_ns[: -self._keep], self._angles_rad[: -self._keep]

    def at(self, stamp_ns: int) -> float | None:
        """The angle at this time; None if no samples lie close around it."""
        stamps, angles = self._stamps_ns, self._angles_rad
        after = bisect.bisect_left(stamps, stamp_ns)
        if after < len(stamps) and stamps[after] == stamp_ns:
            return angles[after]
        after = min(after, len(stamps) - 1)
        if after < 1 or stamp_ns - stamps[after] > MAX_AHEAD_NS:
            return None
        if stamps[after] - stamps[after - 1] > MAX_GAP_NS:
            return None
        # Over two close samples, a step of the encoder would read as a great speed.
        ahead_ns = stamp_ns - stamps[after]
        before = max(0, min(after - 1, bisect.bisect_right(stamps, stamps[after] - ahead_ns) - 1))
        gap_ns = stamps[after] - stamps[before]
        return angles[after] + (angles[after] - angles[before]) * ahead_ns / gap_ns
