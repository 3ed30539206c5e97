"""What every node shares: parameters, publishing, newest-frame input, diagnostics and shutdown."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import cv2
import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image, JointState

from ssle_common.encoder import EncoderLog
from ssle_common.environment import dds_environment
from ssle_common.errors import InputError, WorkError, exit_status
from ssle_common.frames import AngleTopic, decode_message
from ssle_common.geometry import RECTIFIED_SIZE_PX
from ssle_common.health import Health, Level
from ssle_common.messages import stamp_ns, status_message
from ssle_common.names import DIAGNOSTICS_TOPIC, NAMESPACE, ROLL_TOPIC, absolute_topic

Value = TypeVar("Value", bool, int, float, str)
FrameHandler = Callable[[np.ndarray, Image], str | None]
"""Takes the grey image and its message; returns why the frame gave no result, or None."""

QUEUE, ENCODER_QUEUE = 5, 50
START_UP_S = 6.0
"""For this long, waiting for the first frame is not worth a line in the log."""


class SsleNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE)
        self.health = Health()
        self._last_message = ""
        self._quiet_until_s = time.monotonic() + START_UP_S
        self._diagnostics = self.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, QUEUE)
        self.every(1.0, self._report)

    def setting(self, name: str, default: Value) -> Value:
        """Declare and read a parameter that is fixed at start-up."""
        descriptor = ParameterDescriptor(read_only=True, dynamic_typing=True)
        value: Any = self.declare_parameter(name, default, descriptor).value
        kind = type(default)
        # YAML makes an integer of `rate_hz: 26`, and of a folder named 2027.
        if not (type(value) is kind or (type(value) is int and kind is not bool)):
            raise InputError(f"the parameter {name} must be of type {kind.__name__}, not {value!r}")
        return kind(value)

    def threads_setting(self) -> int:
        if not 1 <= (threads := self.setting("threads", 1)) <= 64:
            raise InputError(f"the parameter threads must be from 1 to 64, not {threads}")
        return threads

    def every(self, period_s: float, callback: Callable[[], None]) -> None:
        """A timer that also runs while simulated time stands still."""
        self.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def in_background(self, work: Callable[[], None]) -> None:
        """On a thread of its own. An error there stops the node, as one in a callback does."""
        failures: list[Exception] = []

        def run() -> None:
            try:
                work()
            except Exception as error:
                failures.append(error)

        def raise_failure() -> None:
            if failures:
                raise failures[0]

        self.every(0.2, raise_failure)
        threading.Thread(target=run, daemon=True).start()

    def close(self) -> None:
        self.destroy_node()

    def _report(self) -> None:
        report = self.health.report()
        message = DiagnosticArray(status=[status_message(self.get_fully_qualified_name(), report)])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
        starting = report.values["frames"] == "0" and time.monotonic() < self._quiet_until_s
        if report.message != self._last_message and not starting:
            self._last_message = report.message
            if report.level is Level.OK:
                self.get_logger().info(f"running at {report.values['rate_hz']} Hz")
            else:
                self.get_logger().warning(report.message)


def publish_if_read(publisher: Publisher, build: Callable[[], Any]) -> None:
    """Do no work for a topic that nobody reads."""
    if publisher.get_subscription_count():
        publisher.publish(build())


class FrameInput:
    """Hands a node the newest image of a topic, and records each frame in the node's health.

    Large best-effort frames get lost, so it subscribes reliable unless a publisher cannot be.
    """

    def __init__(self, node: SsleNode, topic: str, handler: FrameHandler) -> None:
        self._node, self._topic, self._handler = node, topic, handler
        self._last_number: int | None = None
        self._numbered = True
        self._subscribe(ReliabilityPolicy.RELIABLE)
        node.health.idle_message = f"no frames arrive on {self._subscription.topic_name}"
        node.every(0.5, self._match_publishers)

    def _subscribe(self, reliability: ReliabilityPolicy) -> None:
        self._reliability = reliability
        self._subscription = self._node.create_subscription(
            Image,
            self._topic,
            self._on_image,
            QoSProfile(depth=1, reliability=reliability),
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )

    def _match_publishers(self) -> None:
        topic = self._subscription.topic_name
        publishers = self._node.get_publishers_info_by_topic(topic)
        if len(publishers) > 1:
            self._node.health.warn(f"{len(publishers)} publishers mix their frames on {topic}")
        self._numbered = len(publishers) <= 1
        offered = {publisher.qos_profile.reliability for publisher in publishers}
        best_effort = ReliabilityPolicy.BEST_EFFORT
        wanted = best_effort if best_effort in offered else ReliabilityPolicy.RELIABLE
        if wanted != self._reliability:
            self._node.destroy_subscription(self._subscription)
            self._subscribe(wanted)

    def _on_image(self, message: Image, info: dict[str, Any]) -> None:
        # The queue holds one frame, so a gap in the publisher's numbering counts those it lost.
        number, last = info.get("publication_sequence_number"), self._last_number
        dropped = max(0, number - last - 1) if number and last and self._numbered else 0
        self._last_number = number
        try:
            problem = self._handler(decode_message(message), message)
        except (InputError, cv2.error, np.linalg.LinAlgError) as error:
            problem = f"unusable frame: {' '.join(str(error).split())}"
            # Answer as for a black frame, so that no reader is left with the last good result.
            self._handler(np.zeros((RECTIFIED_SIZE_PX, RECTIFIED_SIZE_PX), np.uint8), message)
        latency_s = (time.time_ns() - info["source_timestamp"]) / 1e9
        self._node.health.record(latency_s, problem, dropped)


def encoder_input(node: SsleNode, topic: AngleTopic) -> EncoderLog:
    """A log that fills from the topic. Best effort matches any publisher."""
    log, name = EncoderLog(topic.joint, keep=2000), absolute_topic(topic.name)
    if name == f"{NAMESPACE}/{ROLL_TOPIC}":
        raise InputError(f"{name} is the tracker's own output, not an encoder")

    def on_sample(message: JointState) -> None:
        log.add(message, stamp_ns(message.header) or node.get_clock().now().nanoseconds)

    qos = QoSProfile(depth=ENCODER_QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
    node.create_subscription(JointState, name, on_sample, qos)
    return log


def start_ros(arguments: list[str]) -> None:
    """With our DDS profile, and without rclpy's signal handlers, which race with shutdown."""
    os.environ.update(dds_environment())
    try:
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS cannot start: {str(error).split(', at ')[0]}") from error


def run_node(create: Callable[[], SsleNode]) -> NoReturn:
    """Spin a node until SIGINT or SIGTERM, then end the process."""
    stops: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: stops.append(received))
    # Each node has about one core, and OpenCV's workers would only compete for it.
    cv2.setNumThreads(1)
    status = 0
    try:
        start_ros(sys.argv)
        node = create()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        while not stops:
            executor.spin_once(timeout_sec=0.1)
        node.close()
    except (InputError, WorkError) as error:
        status = exit_status(error)
    rclpy.try_shutdown()
    sys.stderr.flush()
    # A camera's thread may be deep in a decoder or in torch, which a normal exit would wait for.
    os._exit(status)
