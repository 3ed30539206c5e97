"""Live topics as a stream of frames, for the commands that also read recordings."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from ssle_common.frames import AngleTopic, Frame, frame_name, stamp_of
from ssle_common.interrupts import caught
from ssle_common.names import RAW_IMAGE_TOPIC, absolute_topic
from ssle_common.robot.encoder import EncoderLog
from ssle_common.ros.inputs import FrameInput, encoder_input
from ssle_common.ros.node import TF_QUEUE, SsleNode
from ssle_common.ros.process import command_node

if TYPE_CHECKING:
    from ssle_common.ros.tf_input import TransformInput


class Listener:
    def __init__(self, node: SsleNode, topic: str | None, angles: AngleTopic | None) -> None:
        self.node = node
        self._arrived: list[tuple[np.ndarray, int]] = []
        self._encoder = encoder_input(node, angles) if angles else EncoderLog()
        self._backlog = TF_QUEUE if angles else 0
        FrameInput(node, absolute_topic(topic) if topic else RAW_IMAGE_TOPIC, self._on_frame)

    @cached_property
    def transforms(self) -> "TransformInput":
        """It fills from the first use on."""
        from ssle_common.ros.tf_input import TransformInput  # SciPy loads slowly.

        self._backlog = TF_QUEUE
        return TransformInput(self.node)

    def spin(self, timeout_s: float) -> None:
        self.node.executor.spin_once(timeout_sec=timeout_s)

    def frames(self, for_s: float = math.inf) -> Iterator[Frame]:
        """Always the newest frame. Ctrl-C ends the stream, not the program."""
        count, deadline_s = 0, time.monotonic() + for_s
        with caught(signal.SIGINT) as stops:
            while not stops and time.monotonic() < deadline_s:
                self.spin(0.1)
                if self._arrived:
                    # Angles and transforms have queued while the last frame was worked on.
                    for _ in range(self._backlog):
                        self.spin(0)
                    (image, stamp_ns), count = self._arrived.pop(), count + 1
                    load = partial(_decoded, image)
                    yield Frame(frame_name(count), load, stamp_ns, self._encoder.at(stamp_ns))

    def _on_frame(self, image: np.ndarray, message: Any) -> None:
        self._arrived[:] = [(image, stamp_of(message))]


@contextmanager
def listening(topic: str | None, angles: AngleTopic | None) -> Iterator[Listener]:
    with command_node(partial(SsleNode, "command")) as node:
        yield Listener(node, topic, angles)


def live_frames(topic: str | None, angles: AngleTopic | None) -> Iterator[Frame]:
    with listening(topic, angles) as listener:
        yield from listener.frames()


def _decoded(grey: np.ndarray, color: bool = False) -> np.ndarray:
    """`FrameInput` has decoded it, and has made an unusable frame black."""
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) if color else grey
