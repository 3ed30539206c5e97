"""A node's images and its encoder, from whoever publishes them."""

import time
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image, JointState

from ssle_common.decoding import decode_message
from ssle_common.errors import InputError
from ssle_common.frames import AngleTopic, stamp_of
from ssle_common.geometry import RECTIFIED_SIZE_PX
from ssle_common.names import ROLL_TOPIC, absolute_topic, full_topic
from ssle_common.robot.encoder import EncoderLog
from ssle_common.ros import records
from ssle_common.ros.node import SsleNode
from ssle_common.ros.records import TYPES

FrameHandler = Callable[[np.ndarray, Any], str | None]
"""Takes the grey image and its message; returns why the frame gave no result, or None."""

ENCODER_QUEUE = 50


class FrameInput:
    """Hands a node the newest image of a topic, and records each frame in the node's health.

    It follows the publisher: `Image` or `CompressedImage`, and `TOPIC/compressed` if only that is
    there. Large best-effort frames get lost, so it subscribes reliable wherever it can.
    """

    def __init__(self, node: SsleNode, topic: str, handler: FrameHandler) -> None:
        self._node, self._handler = node, handler
        self._topic = node.resolve_topic_name(topic)
        self._last_number: int | None = None
        self._numbered = True
        self._shape: tuple[int, ...] = (RECTIFIED_SIZE_PX, RECTIFIED_SIZE_PX)
        self._subscribe(self._topic, Image, ReliabilityPolicy.RELIABLE)
        node.health.idle_message = f"no frames arrive on {self._topic}"
        node.every(0.5, self._match_publishers)

    def _subscribe(self, topic: str, kind: type, reliability: ReliabilityPolicy) -> None:
        self._matched = topic, kind, reliability
        self._subscription = self._node.create_subscription(
            kind,
            topic,
            self._on_image,
            QoSProfile(depth=1, reliability=reliability),
            # rclpy copies a frame to make a message of it, and a record shares its bytes.
            raw=True,
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def _match_publishers(self) -> None:
        for topic in (self._topic, f"{self._topic}/compressed"):
            if publishers := self._node.get_publishers_info_by_topic(topic):
                break
        else:
            return
        if len(publishers) > 1:
            self._node.health.warn(f"{len(publishers)} publishers mix their frames on {topic}")
        self._numbered = len(publishers) == 1
        offered = {publisher.qos_profile.reliability for publisher in publishers}
        best_effort = ReliabilityPolicy.BEST_EFFORT
        wanted = (
            topic,
            CompressedImage if publishers[0].topic_type.endswith("/CompressedImage") else Image,
            best_effort if best_effort in offered else ReliabilityPolicy.RELIABLE,
        )
        if wanted != self._matched:
            self._node.destroy_subscription(self._subscription)
            self._subscribe(*wanted)

    def _on_image(self, content: bytes, info: dict[str, Any]) -> None:
        # The queue holds one frame, so a gap in the publisher's numbering counts those it lost.
        number, last = info.get("publication_sequence_number"), self._last_number
        dropped = max(0, number - last - 1) if number and last and self._numbered else 0
        self._last_number = number
        message = None
        try:
            message = self._parsed(content)
            problem = self._handler(image := decode_message(message), message)
            self._shape = image.shape
        except (InputError, cv2.error, np.linalg.LinAlgError) as error:
            problem = f"unusable frame: {' '.join(str(error).split())}"
            # Answer as for a black frame, so that no reader is left with the last good result.
            black = np.zeros(self._shape, np.uint8)
            stamp_ns = stamp_of(message) if message else info["source_timestamp"]
            self._handler(black, records.image(black, records.header(stamp_ns)))
        latency_s = (time.time_ns() - info["source_timestamp"]) / 1e9
        self._node.health.record(latency_s, problem, dropped)

    def _parsed(self, content: bytes) -> Any:
        try:
            return TYPES.deserialize_cdr(content, f"sensor_msgs/msg/{self._matched[1].__name__}")
        except Exception as error:  # The parser's errors share no narrower base.
            raise InputError("its message cannot be parsed") from error


def encoder_input(node: SsleNode, topic: AngleTopic) -> EncoderLog:
    """A log that fills from the topic. Best effort matches any publisher."""
    log, name = EncoderLog(topic.joint, keep=2000), absolute_topic(topic.name)
    if name == full_topic(ROLL_TOPIC):
        raise InputError(f"{name} is the tracker's own output, not an encoder")

    def on_sample(message: JointState) -> None:
        log.add(message, stamp_of(message) or node.get_clock().now().nanoseconds)

    qos = QoSProfile(depth=ENCODER_QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
    node.create_subscription(JointState, name, on_sample, qos)
    return log
