"""What every node shares: parameters, publishing and diagnostics."""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile

from ssle_common.errors import InputError
from ssle_common.names import DIAGNOSTICS_TOPIC, MOUNT_LINKS, NAMESPACE
from ssle_common.ros.health import Health, Level
from ssle_common.ros.messages import HAS_TF, ros_type, status_message
from ssle_common.ros.parameters import OPTIONS, Value, defaults, like, refuse_misspelt
from ssle_common.ros.records import Records, TFMessage, serialised

Settings = TypeVar("Settings", bound=Any)

QUEUE, TF_QUEUE = 5, 200
START_UP_S = 6.0
"""For this long, waiting for the first frame is not worth a line in the log."""


class SsleNode(Node):
    def __init__(self, name: str) -> None:
        super().__init__(name, namespace=NAMESPACE)
        self.health = Health()
        self._outputs: dict[str, Publisher] = {}
        self._latched: set[str] = set()
        self._last_message = ""
        self._quiet_until_s = time.monotonic() + START_UP_S
        self._diagnostics = self.create_publisher(DiagnosticArray, DIAGNOSTICS_TOPIC, QUEUE)
        self.every(1.0, self._report)
        self.every(0.1, self._report_stall)

    def setting(self, name: str, default: Value, read_only: bool = True) -> Value:
        """Declare and read a parameter, which by default is fixed at start-up."""
        descriptor = ParameterDescriptor(read_only=read_only, dynamic_typing=True)
        value = self.declare_parameter(name, default, descriptor).value
        return like(default, f"the parameter {name}", value)

    def live_settings(self, initial: Settings, change: Callable[[Settings], None]) -> Settings:
        """Declare and read a dataclass's fields. `change` refuses later values by `InputError`."""
        known = asdict(initial)
        current = replace(initial, **{n: self.setting(n, v, False) for n, v in known.items()})

        def on_set(parameters: list[Parameter]) -> SetParametersResult:
            nonlocal current
            ours = (p for p in parameters if p.name in known)
            try:
                if given := {p.name: like(known[p.name], p.name, p.value) for p in ours}:
                    change(wanted := replace(current, **given))
                    current = wanted
            except InputError as error:
                return SetParametersResult(successful=False, reason=str(error))
            return SetParametersResult(successful=True)

        self.add_on_set_parameters_callback(on_set)
        return current

    def check_parameters(self) -> None:
        """Once all are declared. ROS itself would silently ignore a misspelt one."""
        ours = {*OPTIONS, *self._parameters, *itertools.chain(*defaults().values())}
        # A name with a dot is ROS's own, such as an override of QoS.
        others = {name for name in self._parameter_overrides if "." not in name} - ours
        refuse_misspelt(others, ours, "parameter")
        if others:
            self.get_logger().warning(f"not our parameters, so unused: {', '.join(sorted(others))}")

    def threads_setting(self) -> int:
        if not 1 <= (threads := self.setting("threads", 1)) <= 64:
            raise InputError(f"the parameter threads must be from 1 to 64, not {threads}")
        return threads

    def held_setting(self) -> str:
        if (held := self.setting("mount", "head")) not in MOUNT_LINKS:
            raise InputError(f"the parameter mount must be head or scope, not {held!r}")
        return held

    def advertise(self, topic: str, kind: Any, latched: bool = False, depth: int = QUEUE) -> None:
        """For records of this class. Without `tf2_msgs`, transforms go nowhere."""
        if kind is TFMessage and not HAS_TF:
            return
        qos = QoSProfile(depth=TF_QUEUE if kind is TFMessage else depth)
        if latched:
            qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            self._latched.add(topic)
        self._outputs[topic] = self.create_publisher(ros_type(kind.__msgtype__), topic, qos)

    def readers(self, topic: str) -> int:
        return self._outputs[topic].get_subscription_count() if topic in self._outputs else 0

    def send(self, records: Records) -> None:
        """Builds nothing for a topic that nobody reads, unless it is latched."""
        for topic, build in records.items():
            if topic in self._latched or self.readers(topic):
                self._outputs[topic].publish(bytes(serialised(build())))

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

    def _report_stall(self) -> None:
        if self.health.notice_stall():
            self._report()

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
