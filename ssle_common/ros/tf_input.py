"""A node's view of `/tf`. The wheels of ROS have no `tf2_ros`."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ssle_common.names import STATIC_TF_TOPIC, TF_TOPIC
from ssle_common.robot.transforms import TransformTree
from ssle_common.ros.messages import HAS_TF
from ssle_common.ros.node import TF_QUEUE, SsleNode

POSE_WAIT_S = 0.3
"""A frame may be ahead of the newest transform."""


class TransformInput(TransformTree):
    """Fills from `/tf` and `/tf_static`, where `tf2_msgs` is installed. Safe across threads."""

    def __init__(self, node: SsleNode) -> None:
        super().__init__()
        self._lock = threading.Lock()
        if not HAS_TF:
            return
        from tf2_msgs.msg import TFMessage

        latched = QoSProfile(depth=TF_QUEUE, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        lossy = QoSProfile(depth=TF_QUEUE, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(
            TFMessage, STATIC_TF_TOPIC, lambda m: self._add_all(m, True), latched
        )
        node.create_subscription(TFMessage, TF_TOPIC, lambda m: self._add_all(m, False), lossy)

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray | None:
        with self._lock:
            return super().lookup(target, source, stamp_ns)

    def await_pose(
        self, target: str, source: str, stamp_ns: int, pause: Callable[[float], None] = time.sleep
    ) -> np.ndarray | None:
        """`lookup`, with a short wait. `pause` must let the node receive meanwhile."""
        deadline_s = time.monotonic() + POSE_WAIT_S
        while (
            T := self.lookup(target, source, stamp_ns)
        ) is None and time.monotonic() < deadline_s:
            pause(0.005)
        return T

    def _add_all(self, message: Any, static: bool) -> None:
        with self._lock:
            for transform in message.transforms:
                self.add(transform, static)
