"""The camera node: plays the simulator, images, a video or a rosbag as a live camera would."""

import itertools
import math
import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from ssle_common import messages, names
from ssle_common.errors import InputError, WorkError
from ssle_common.frames import FrameSource
from ssle_common.node import QUEUE, SsleNode, publish_if_read
from ssle_common.rig import Rig, load_rig
from ssle_common.sources import open_source

SWEEP_STEP_RAD, LOOP_STEP_RAD = math.radians(3), 0.15
MAX_GAP_S = 1.0
"""A longer pause between a bag's stamps is shortened to this."""
READER_WAIT_S = 5.0
MATCHING_S = 0.3
"""Nodes that we can see may not have met each other yet."""


class CameraNode(SsleNode):
    """Frames come on their own thread, so a slow one holds up neither diagnostics nor shutdown."""

    def __init__(self) -> None:
        super().__init__("camera")
        source, topic = self.setting("source", "sim"), self.setting("topic", "")
        rig_name, self._loop = self.setting("rig", ""), self.setting("loop", True)
        self._rate_hz = self.setting("rate_hz", 26.0)
        self._seed = self.setting("sim_seed", 11)
        self._sweep_frames = self.setting("sim_frames", 16)
        self._moves = self.setting("sim_moves", False)
        if not (0 < self._rate_hz <= 1000 and 0 < self._sweep_frames <= 1000 and self._seed >= 0):
            raise InputError(
                "rate_hz and sim_frames must be above 0 and at most 1000, sim_seed 0 or more"
            )
        self.health.facts["source"] = source
        self.health.idle_message = "the source gives no frames yet"
        self._images = self.create_publisher(Image, names.RAW_IMAGE_TOPIC, QUEUE)
        awaited = [names.RAW_IMAGE_TOPIC, *([names.RECTIFIED_TOPIC] if rig_name else [])]
        self._awaited_topics = [self.resolve_topic_name(name) for name in awaited]
        if source == "sim":
            self._truth = self.create_publisher(Image, names.TRUE_DEPTH_TOPIC, QUEUE)
            playback = partial(self._simulate, load_rig(rig_name or "reference"))
        else:
            playback = partial(self._replay, open_source(source, topic or None))

        self._publishing = threading.Lock()
        self._due_s = 0.0
        self.in_background(partial(self._play, playback))

    def close(self) -> None:
        self._publishing.acquire()
        super().close()

    def _play(self, playback: Callable[[], None]) -> None:
        playback()
        self.health.idle_message = "the input has ended"

    def _replay(self, source: FrameSource) -> None:
        self._await_readers()
        period_s = 1 / (source.rate_hz or self._rate_hz)
        for _ in itertools.count() if self._loop else range(1):
            last_ns = None
            for frame in source.frames():
                gap_s = period_s
                if last_ns and frame.stamp_ns and frame.stamp_ns > last_ns:
                    gap_s = min((frame.stamp_ns - last_ns) / 1e9, MAX_GAP_S)
                last_ns = frame.stamp_ns
                try:
                    self._send(frame.load(), gap_s, frame.stamp_ns)
                except InputError as error:
                    self.health.record(0.0, str(error))
                    self._wait(gap_s)

    def _await_readers(self) -> None:
        """The first frames of a recording would otherwise go out before the other nodes listen."""
        deadline_s = time.monotonic() + READER_WAIT_S
        while time.monotonic() < deadline_s:
            with self._publishing:
                if all(self.count_subscribers(topic) for topic in self._awaited_topics):
                    break
            time.sleep(0.05)
        time.sleep(MATCHING_S)

    def _simulate(self, rig: Rig) -> None:
        """Turn the scope to and fro. A CPU cannot render live, so the first sweep is kept."""
        try:
            from ssle_ros.sim.scope import SimulatedScope
        except ModuleNotFoundError as error:
            raise WorkError(f"the simulator needs {error.name}: install the sim extra") from error
        scope, count = SimulatedScope(rig, self._seed), self._sweep_frames
        loop = scope.sweep()
        sweep: list[tuple[np.ndarray, np.ndarray]] = []
        for index in itertools.cycle([*range(count), *range(count - 2, 0, -1)]):
            if index == len(sweep):
                T_start_now = loop(index * LOOP_STEP_RAD) if self._moves else None
                frame = scope.frame(index * SWEEP_STEP_RAD, T_start_now)
                sweep.append((frame.image, frame.rectified_depth_m))
                self.health.warn(f"rendering {count} simulated frames; the full rate follows")
            image, truth_m = sweep[index]
            self._send(image, 1 / self._rate_hz, truth_m=truth_m)

    def _wait(self, gap_s: float) -> None:
        """Until `gap_s` after the last frame was due. Lost time is not made up in a burst."""
        now_s = time.monotonic()
        self._due_s = max(self._due_s + gap_s, now_s)
        time.sleep(self._due_s - now_s)

    def _send(
        self,
        image: np.ndarray,
        gap_s: float,
        stamp_ns: int | None = None,
        truth_m: np.ndarray | None = None,
    ) -> None:
        self._wait(gap_s)
        with self._publishing:
            stamp = messages.time_message(stamp_ns or self.get_clock().now().nanoseconds)
            header = Header(stamp=stamp, frame_id=names.CAMERA_FRAME)
            self._images.publish(messages.image_message(image, header))
            if truth_m is not None:
                header = Header(stamp=stamp, frame_id=names.SCOPE_FRAME)
                publish_if_read(self._truth, lambda: messages.image_message(truth_m, header))
        self.health.record(time.monotonic() - self._due_s)
