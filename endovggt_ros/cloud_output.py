"""The reconstruction node's topics."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import Path as PathMessage
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from ssle_common import messages, names
from ssle_common.node import SsleNode
from ssle_common.poses import rotation_of

if TYPE_CHECKING:
    from endovggt_ros.fusion.result import Reconstruction

MAX_PUBLISHED_POSES = 2000


class CloudOutput:
    """Fusing the window is work, so it is done only for a reader that lacks the result."""

    def __init__(self, node: SsleNode, base_frame: str) -> None:
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._metric = node.create_publisher(PointCloud2, names.FUSED_TOPIC, latched)
        self._unscaled = node.create_publisher(
            PointCloud2, f"{names.FUSED_TOPIC}_unscaled", latched
        )
        self._path = node.create_publisher(PathMessage, "endovggt/path", latched)
        self._base_frame, self._header = base_frame, Header()
        self._served = [0, 0, 0]
        self._filled: set[Publisher] = set()
        self._stale = False

    def changed(self) -> None:
        self._stale = True

    def update(self, build: "Callable[[], Reconstruction | None]") -> None:
        readers = [p.get_subscription_count() for p in (self._metric, self._unscaled, self._path)]
        joined = any(now > before for now, before in zip(readers, self._served, strict=True))
        self._served = readers
        if not (joined or (self._stale and (any(readers) or self._filled))):
            return
        self._stale, wanted = False, {}
        if result := build():
            frame = self._base_frame if result.in_base_frame else names.MAP_FRAME
            self._header = Header(stamp=messages.time_message(result.times_ns[-1]), frame_id=frame)
            cloud = messages.colored_cloud_message(result.points, result.colors, self._header)
            wanted[self._metric if result.metric else self._unscaled] = cloud
            if result.metric:
                wanted[self._path] = _path_message(
                    result.times_ns, result.T_map_camera, self._header
                )
        # What no longer holds is cleared, so that no reader is left with it.
        nothing = np.empty((0, 3), np.uint8)
        for publisher in self._filled - wanted.keys():
            publisher.publish(
                PathMessage(header=self._header)
                if publisher is self._path
                else messages.colored_cloud_message(nothing, nothing, self._header)
            )
        for publisher, message in wanted.items():
            publisher.publish(message)
        self._filled = set(wanted)


def _path_message(times_ns: list[int], T_map_camera: np.ndarray, header: Header) -> PathMessage:
    """Of the newest poses."""
    message, T = PathMessage(header=header), T_map_camera[-MAX_PUBLISHED_POSES:]
    rows = np.hstack((T[:, :3, 3], rotation_of(T).as_quat())).tolist()
    for time_ns, row in zip(times_ns[-len(rows) :], rows, strict=True):
        stamped = PoseStamped()
        stamped.header.stamp, stamped.header.frame_id = (
            messages.time_message(time_ns),
            header.frame_id,
        )
        p, q = stamped.pose.position, stamped.pose.orientation
        p.x, p.y, p.z, q.x, q.y, q.z, q.w = row
        message.poses.append(stamped)
    return message
