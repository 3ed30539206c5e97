"""A node's view of `/tf`. The wheels of ROS have no `tf2_ros`."""

import threading
from typing import Any

import numpy as np
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from ssle_common.messages import HAS_TF
from ssle_common.node import SsleNode
from ssle_common.transforms import TransformTree

TF_QUEUE = 200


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
        node.create_subscription(TFMessage, "/tf_static", lambda m: self._add_all(m, True), latched)
        node.create_subscription(TFMessage, "/tf", lambda m: self._add_all(m, False), lossy)

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray | None:
        with self._lock:
            return super().lookup(target, source, stamp_ns)

    def _add_all(self, message: Any, static: bool) -> None:
        with self._lock:
            for transform in message.transforms:
                self.add(transform, static)
