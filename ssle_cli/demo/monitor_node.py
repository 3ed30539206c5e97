"""The demo's view from outside: an ordinary subscriber to the pipeline's topics."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rclpy.node import Node
from sensor_msgs.msg import Image, PointCloud2

from ssle_common import names
from ssle_common.decoding import decode_message
from ssle_common.errors import WorkError
from ssle_common.frames import stamp_of
from ssle_common.ros import messages
from ssle_common.ros.node import QUEUE


@dataclass(frozen=True)
class Sample:
    """One frame, with everything that was published about it."""

    image: np.ndarray
    points_m: np.ndarray
    truth_m: np.ndarray


@dataclass
class Observations:
    """One entry per cloud; the last three only for clouds whose truth also came."""

    latencies_s: list[float] = field(default_factory=list)
    receipts_s: list[float] = field(default_factory=list)
    error_sums_m: list[float] = field(default_factory=list)
    point_counts: list[int] = field(default_factory=list)
    last: Sample | None = None


class MonitorNode(Node):
    def __init__(self) -> None:
        super().__init__("demo", namespace=names.NAMESPACE, start_parameter_services=False)
        self.camera_ready = False
        self.observations = Observations()
        self.fused: tuple[np.ndarray, np.ndarray] | None = None
        """The newest fused cloud's points and colours."""
        self.fusion_status = DiagnosticStatus()
        self._parts: dict[int, dict[str, np.ndarray]] = {}
        self.create_subscription(DiagnosticArray, names.DIAGNOSTICS_TOPIC, self._on_status, 20)
        self.create_subscription(PointCloud2, names.POINTS_TOPIC, self._on_cloud, QUEUE)
        self.create_subscription(PointCloud2, names.FUSED_TOPIC, self._on_fused, 1)
        self._collect(names.RAW_IMAGE_TOPIC, "image", decode_message)
        self._collect(names.TRUE_DEPTH_TOPIC, "truth_m", messages.depth_from_message)

    def spin(self) -> None:
        self.executor.spin_once(timeout_sec=0.05)

    def check_alone(self) -> None:
        """Simulated depth must never mix with a real scope's."""
        if self.count_publishers(f"{names.NAMESPACE}/{names.POINTS_TOPIC}") > 1:
            raise WorkError("other ssle nodes are running: stop them, or set another ROS_DOMAIN_ID")

    def _collect(self, topic: str, part: str, decode: Callable[[Image], np.ndarray]) -> None:
        def on_image(message: Image) -> None:
            self._add(stamp_of(message), part, decode(message))

        self.create_subscription(Image, topic, on_image, QUEUE)

    def _on_status(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name == f"{names.NAMESPACE}/camera":
                self.camera_ready = status.level == DiagnosticStatus.OK
            if status.name == f"{names.NAMESPACE}/endovggt":
                self.fusion_status = status

    def _on_fused(self, message: PointCloud2) -> None:
        self.fused = messages.colored_points_from_message(message) if message.width else None

    def _on_cloud(self, message: PointCloud2) -> None:
        stamp_ns, now_ns = stamp_of(message), time.time_ns()
        self.observations.latencies_s.append((now_ns - stamp_ns) / 1e9)
        self.observations.receipts_s.append(now_ns / 1e9)
        self._add(stamp_ns, "points_m", messages.points_from_message(message))

    def _add(self, stamp_ns: int, part: str, array: np.ndarray) -> None:
        parts = self._parts.setdefault(stamp_ns, {})
        parts[part] = array
        if len(parts) == 3:
            self.observations.last = sample = Sample(**parts)
            error_m = abs(sample.points_m[..., 2] - sample.truth_m)
            error_m = error_m[np.isfinite(error_m)]
            self.observations.error_sums_m.append(float(error_m.sum()))
            self.observations.point_counts.append(error_m.size)
        if len(self._parts) > 4 * QUEUE:
            del self._parts[min(self._parts)]
