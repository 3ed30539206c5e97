"""A live topic as a stream of frames, for the commands that also read recordings."""

import signal
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import Image

from ssle_common.encoder import EncoderLog
from ssle_common.frames import AngleTopic, Frame, frame_name
from ssle_common.messages import stamp_ns
from ssle_common.names import RAW_IMAGE_TOPIC, absolute_topic
from ssle_common.node import ENCODER_QUEUE, FrameInput, SsleNode, encoder_input, start_ros


def live_frames(topic: str | None, angles: AngleTopic | None) -> Iterator[Frame]:
    """Always the newest frame. Ctrl-C ends the stream, not the program."""
    stops: list[int] = []
    arrived: list[tuple[np.ndarray, int]] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: stops.append(number))

    def on_frame(image: np.ndarray, message: Image) -> None:
        arrived[:] = [(image, stamp_ns(message.header))]

    start_ros([])
    try:
        node, executor, count = SsleNode("viewer"), SingleThreadedExecutor(), 0
        encoder = encoder_input(node, angles) if angles else EncoderLog()
        FrameInput(node, absolute_topic(topic) if topic else RAW_IMAGE_TOPIC, on_frame)
        executor.add_node(node)
        while not stops:
            executor.spin_once(timeout_sec=0.1)
            if arrived:
                # The encoder's samples have queued while the last frame was worked on.
                for _ in range(ENCODER_QUEUE if angles else 0):
                    executor.spin_once(timeout_sec=0)
                (image, stamp), count = arrived.pop(), count + 1
                yield Frame(frame_name(count), partial(_decoded, image), stamp, encoder.at(stamp))
        node.close()
    finally:
        rclpy.try_shutdown()
        signal.signal(signal.SIGINT, handler)


def _decoded(grey: np.ndarray, color: bool = False) -> np.ndarray:
    """`FrameInput` has decoded it, and has made an unusable frame black."""
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) if color else grey
