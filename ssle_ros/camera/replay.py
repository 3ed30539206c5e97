"""A recording as a live camera: with its clock and its arm, looping and seeking."""

import itertools
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from ssle_common import names
from ssle_common.errors import InputError
from ssle_common.frames import Frame
from ssle_common.ros import records
from ssle_common.ros.node import SsleNode
from ssle_common.sources import open_source
from ssle_ros.camera.feed import PacedFeed

CLOCK_TOPIC = "/clock"
MAX_GAP_S = 1.0
"""A longer pause between a bag's stamps is shortened to this."""
READER_WAIT_S = 5.0
MATCHING_S = 0.3
"""Nodes that we can see may not have met each other yet."""


@dataclass(frozen=True)
class Seek:
    start_s: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < 1e6:
            raise InputError(f"start_s must be seconds from the beginning, not {self.start_s}")


@dataclass(frozen=True)
class Pace:
    speed: float = 1.0

    def __post_init__(self) -> None:
        if not 0.01 <= self.speed <= 100:
            raise InputError(f"speed must be from 0.01 to 100, not {self.speed}")


class ReplayFeed(PacedFeed):
    def __init__(self, node: SsleNode, path: str) -> None:
        super().__init__(node)
        self._source = source = open_source(path, node.setting("topic", "") or None)
        self.period_s = 1 / source.rate_hz if source.rate_hz else self.period_s
        self._loop, self._moved = node.setting("loop", True), threading.Event()
        self._start_s = self._checked(node.live_settings(Seek(), self._seek))
        self._speed = node.live_settings(Pace(), self._change_pace).speed
        self._log = None
        if self.with_arm and source.bag:
            from ssle_common.bags.robot_log import RobotLog  # SciPy loads slowly.

            self._log = RobotLog(source.bag, without_mount=bool(self.handeye))
        self._gives_time = bool(source.bag and node.get_parameter("use_sim_time").value)
        if self._gives_time:
            node.advertise(CLOCK_TOPIC, records.Clock)

    def run(self) -> None:
        if self._log:
            self.start_arm(self._log.joint_topics, self._log.static)
        self._await_readers()
        while True:
            self.node.health.idle_message = "the recording pauses"
            self._moved.clear()
            self._play(self._start_s)
            if not (self._loop or self._moved.is_set()):
                self.node.health.idle_message = "the input has ended"
                self._moved.wait()

    def _play(self, start_s: float) -> None:
        arm, last_ns = self._log.playback(start_s) if self._log else None, None
        count = 0
        for frame in itertools.takewhile(lambda _: not self._moved.is_set(), self._from(start_s)):
            gap_s, count = self.period_s, count + 1
            if last_ns and frame.stamp_ns and frame.stamp_ns > last_ns:
                gap_s = min((frame.stamp_ns - last_ns) / 1e9, MAX_GAP_S)
            last_ns = frame.stamp_ns
            try:
                image = frame.load()
            except InputError as error:
                self.node.health.record(0.0, str(error))
                image = None
            self.wait(gap_s / self._speed)
            stamp_ns = frame.stamp_ns or self.now_ns()
            if self._gives_time:
                self._send_one(CLOCK_TOPIC, records.Clock(records.time(stamp_ns)))
            for recorded in arm.before(frame.recorded_ns or 0) if arm else ():
                self._send_one(recorded.topic, recorded.message)
            if image is not None:
                self.send_image(image, stamp_ns)
                self.count_frame()
        if not (start_s or self._moved.is_set()) and count < (stated := self._source.count or 0):
            self.node.health.warn(f"the input ends after {count} of {stated} frames")

    def _send_one(self, topic: str, record: object) -> None:
        self.send({topic: lambda: record})

    def _from(self, start_s: float) -> Iterator[Frame]:
        if self._source.bag:
            return self._source.frames(start_s)
        return itertools.islice(self._source.frames(), round(start_s / self.period_s), None)

    def _checked(self, seek: Seek) -> float:
        if next(self._from(seek.start_s), None) is None:
            raise InputError(f"{self._source.path}: it ends before start_s, {seek.start_s:g} s")
        return seek.start_s

    def _seek(self, seek: Seek) -> None:
        self._start_s = self._checked(seek)
        self._moved.set()

    def _change_pace(self, pace: Pace) -> None:
        self._speed = pace.speed

    def _await_readers(self) -> None:
        """The first frames of a recording would otherwise go out before the other nodes listen."""
        awaited = [names.RAW_IMAGE_TOPIC, *([names.RECTIFIED_TOPIC] if self.rig_name else [])]
        deadline_s = time.monotonic() + READER_WAIT_S
        while time.monotonic() < deadline_s:
            with self._publishing:
                if all(
                    self.node.count_subscribers(self.node.resolve_topic_name(t)) for t in awaited
                ):
                    break
                # On a GPU it may take minutes to choose its back end.
                if self.rig_name and "depth" in self.node.get_node_names():
                    deadline_s = time.monotonic() + READER_WAIT_S
            time.sleep(0.05)
        time.sleep(MATCHING_S)
