"""Captures a scope frame and a Zivid cloud of one still scene, through their ROS drivers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from sensor_msgs.msg import Image, PointCloud2
from std_srvs.srv import Trigger

from ssle_common.errors import InputError, WorkError
from ssle_common.names import RAW_IMAGE_TOPIC, absolute_topic
from ssle_common.ros.inputs import FrameInput
from ssle_common.ros.messages import colored_points_from_message
from ssle_common.ros.node import SsleNode
from ssle_common.ros.process import command_node
from ssle_ros.reference.clouds import Cloud

DISCOVERY_S, CAPTURE_S = 15.0, 60.0
MATCHING_S = 1.0
"""The driver publishes a cloud only to a subscriber that it has already found."""
STALE_FRAMES = 2
"""One may have waited in the queue, and the next been exposed before the scene was still."""


class CaptureNode(SsleNode):
    def __init__(self, image_topic: str | None, zivid_namespace: str) -> None:
        super().__init__("collect")
        prefix = absolute_topic(zivid_namespace.rstrip("/")) if zivid_namespace.strip("/") else ""
        self._images: list[np.ndarray] = []
        self._clouds: list[PointCloud2] = []
        self._image_topic = absolute_topic(image_topic) if image_topic else RAW_IMAGE_TOPIC
        self._cloud_topic = f"{prefix}/points/xyzrgba"
        FrameInput(self, self._image_topic, self._on_image)
        self.create_subscription(PointCloud2, self._cloud_topic, self._clouds.append, 1)
        self._trigger = self.create_client(Trigger, f"{prefix}/capture")

    def await_driver(self) -> None:
        self._spin(
            lambda: self._trigger.service_is_ready() and self.count_publishers(self._cloud_topic),
            DISCOVERY_S,
            f"no Zivid driver offers {self._trigger.srv_name} and {self._cloud_topic}",
        )
        time.sleep(MATCHING_S)

    def capture(self) -> tuple[np.ndarray, Cloud]:
        """The scope goes first, since the Zivid's own projector would show in its frame."""
        self._images.clear()
        late = f"no frames arrive on {self.resolve_topic_name(self._image_topic)}"
        self._spin(lambda: len(self._images) > STALE_FRAMES, DISCOVERY_S, late)
        image = self._images[-1]
        self._clouds.clear()
        call = self._trigger.call_async(Trigger.Request())
        self._spin(call.done, CAPTURE_S, "the Zivid driver does not answer")
        if not call.result().success:
            raise WorkError(f"the Zivid cannot capture: {call.result().message}")
        self._spin(lambda: self._clouds, CAPTURE_S, f"no cloud arrives on {self._cloud_topic}")
        try:
            return image, Cloud.of(*colored_points_from_message(self._clouds.pop()))
        except InputError as error:
            raise WorkError(f"{self._cloud_topic}: {error}") from error

    def _on_image(self, image: np.ndarray, _: Image) -> None:
        self._images[:] = [*self._images[-STALE_FRAMES:], image]

    def _spin(self, done: Callable[[], object], timeout_s: float, failure: str) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline_s:
                raise WorkError(failure)
            self.executor.spin_once(timeout_sec=0.05)


@contextmanager
def open_cameras(image_topic: str | None, zivid_namespace: str) -> Iterator[CaptureNode]:
    with command_node(lambda: CaptureNode(image_topic, zivid_namespace)) as node:
        node.await_driver()
        yield node
