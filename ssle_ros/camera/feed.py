"""What the camera node's sources share."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from ssle_common import names
from ssle_common.errors import InputError
from ssle_common.ros import records
from ssle_common.ros.node import TF_QUEUE, SsleNode

ARM_DISCOVERY_S = 1.5


class Feed(ABC):
    def __init__(self, node: SsleNode) -> None:
        self.node, self._publishing = node, threading.Lock()
        node.advertise(names.RAW_IMAGE_TOPIC, records.Image)

    @abstractmethod
    def run(self) -> None:
        """Publish frames for as long as there are any. It has a thread of its own."""

    def close(self) -> None:
        """After this, `run` no longer touches the node."""
        self._publishing.acquire()

    def send(self, outputs: records.Records) -> None:
        with self._publishing:
            self.node.send(outputs)

    def send_image(self, image: np.ndarray, stamp_ns: int) -> None:
        header = records.header(stamp_ns, names.CAMERA_FRAME)
        self.send({names.RAW_IMAGE_TOPIC: lambda: records.image(image, header)})

    def now_ns(self) -> int:
        return self.node.get_clock().now().nanoseconds


class PacedFeed(Feed):
    """Frames that exist already, played at a camera's pace, and perhaps with an arm."""

    def __init__(self, node: SsleNode) -> None:
        super().__init__(node)
        self.rig_name, self.with_arm = node.setting("rig", ""), node.setting("arm", False)
        self.handeye = node.setting("handeye", "")
        if not 0 < (rate_hz := node.setting("rate_hz", 26.0)) <= 1000:
            raise InputError("the parameter rate_hz must be above 0 and at most 1000")
        self.period_s, self._due_s = 1 / rate_hz, 0.0
        self._started_s = time.monotonic()

    def wait(self, gap_s: float) -> None:
        """Until `gap_s` after the last frame was due. Lost time is not made up in a burst."""
        now_s = time.monotonic()
        self._due_s = max(self._due_s + gap_s, now_s)
        time.sleep(self._due_s - now_s)

    def count_frame(self) -> None:
        self.node.health.record(time.monotonic() - self._due_s)

    def start_arm(self, joint_topics: Collection[str], fixed: list[Any]) -> None:
        """Advertise an arm's topics, and send its fixed links, unless a real one is there."""
        time.sleep(max(0, self._started_s + ARM_DISCOVERY_S - time.monotonic()))
        with self._publishing:
            self._check_alone(0)
            for topic in joint_topics:
                self.node.advertise(topic, records.JointState, depth=TF_QUEUE)
            self.node.advertise(names.TF_TOPIC, records.TFMessage)
            self.node.advertise(names.STATIC_TF_TOPIC, records.TFMessage, latched=True)
            self.node.every(0.5, lambda: self._check_alone(names.ARM_JOINTS_TOPIC in joint_topics))
        self.send({names.STATIC_TF_TOPIC: lambda: records.TFMessage(fixed)})

    def _check_alone(self, ours: int) -> None:
        if self.node.count_publishers(names.ARM_JOINTS_TOPIC) > ours:
            raise InputError(
                f"another node publishes {names.ARM_JOINTS_TOPIC}, and a played arm must not mix "
                "with a real one: stop it, or set another ROS_DOMAIN_ID"
            )
