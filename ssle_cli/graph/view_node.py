"""The view node: what the RViz layouts show, in Rerun."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rerun as rr
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import Image, PointCloud2, Range

from ssle_cli.graph.viewer import Viewer
from ssle_common import names
from ssle_common.decoding import decode_message
from ssle_common.frames import stamp_of
from ssle_common.ros import messages
from ssle_common.ros.node import SsleNode
from ssle_common.ros.tf_input import TransformInput
from ssle_ros.depth.topics import RANGE_TOPIC

PERIOD_S, SCREENSHOT_S = 0.1, 2.0
POINT_RADIUS_M, AXES_M = 0.0003, 0.01
RAMP_RGB = np.array(((220, 40, 30), (240, 220, 50), (40, 200, 170), (50, 90, 240)))
"""From the nearest point of a cloud to its farthest."""


class ViewNode(SsleNode):
    """Shows the newest message of each topic ten times a second. The nodes outlive the window."""

    def __init__(self) -> None:
        super().__init__("view")
        self._base_frame = self.setting("base_frame", names.BASE_FRAME)
        screenshot = self.setting("screenshot", "")
        self._viewer = Viewer(Path(screenshot) if screenshot else None)
        self._tree = TransformInput(self)
        self._newest: dict[str, tuple[Callable[[Any], None], Any]] = {}
        self._show(names.POINTS_TOPIC, PointCloud2, self._log_points)
        self._show(names.FUSED_TOPIC, PointCloud2, lambda m: _log_fused("fused/cloud", m))
        self._show(names.UNSCALED_TOPIC, PointCloud2, lambda m: _log_fused("fused/UNSCALED", m))
        self._show(names.PATH_TOPIC, PathMessage, _log_path)
        self._show(names.RECTIFIED_TOPIC, Image, lambda m: _log_image("rectified", m))
        self._show(names.PREVIEW_TOPIC, Image, lambda m: _log_image("depth", m))
        self._show(RANGE_TOPIC, Range, _log_range)
        self.every(PERIOD_S, self._draw)
        self.every(SCREENSHOT_S, self._viewer.save_screenshot)

    def _show(self, topic: str, kind: type, log: Callable[[Any], None]) -> None:
        self.create_subscription(kind, topic, lambda m: self._newest.update({topic: (log, m)}), 1)

    def _draw(self) -> None:
        newest, self._newest = self._newest, {}
        if not self._viewer.is_open:
            for subscription in [*self.subscriptions]:
                self.destroy_subscription(subscription)
            self.health.idle_message = "the viewer is closed"
        elif newest:
            # Stamps repeat when a bag loops, so the timeline is that of arrival.
            start_s = time.monotonic()
            rr.set_time("received", timestamp=time.time())
            for log, message in newest.values():
                log(message)
            self.health.record(time.monotonic() - start_s)

    def _log_points(self, message: PointCloud2) -> None:
        """In the robot's base if it connects, else at the root of the scope's own frames."""
        tree, frame = self._tree, message.header.frame_id
        root = self._base_frame if tree.connects(self._base_frame, frame) else tree.chain(frame)[-1]
        points_m = messages.points_from_message(message).reshape(-1, 3)
        points_m = points_m[np.isfinite(points_m[:, 2])]
        if (T := tree.lookup(root, frame, stamp_of(message))) is None:
            if len(points_m):  # Its pose is still on the way.
                return
        else:
            pose = rr.Transform3D(translation=T[:3, 3], mat3x3=T[:3, :3])
            rr.log("live/scope", pose, rr.TransformAxes3D(AXES_M))
        near_m, far_m = np.percentile(points_m[:, 2], (1, 99)) if len(points_m) else (0, 1)
        steps = np.linspace(near_m, far_m, len(RAMP_RGB))
        colors = np.stack([np.interp(points_m[:, 2], steps, ramp) for ramp in RAMP_RGB.T], 1)
        cloud = rr.Points3D(points_m, colors=colors.astype(np.uint8), radii=POINT_RADIUS_M)
        rr.log("live/scope/points", cloud)


def _log_fused(entity: str, message: PointCloud2) -> None:
    points, colors = messages.colored_points_from_message(message)
    on_arm = message.header.frame_id != names.MAP_FRAME
    axes = rr.ViewCoordinates.RIGHT_HAND_Z_UP if on_arm else rr.ViewCoordinates.RDF
    rr.log("fused", axes, static=True)
    rr.log(entity, rr.Points3D(points, colors=colors, radii=rr.Radius.ui_points(1.0)))


def _log_path(message: PathMessage) -> None:
    line_m = [(p.x, p.y, p.z) for p in (each.pose.position for each in message.poses)]
    rr.log("fused/path", rr.LineStrips3D([line_m] if line_m else [], radii=POINT_RADIUS_M))


def _log_image(entity: str, message: Image) -> None:
    rr.log(entity, rr.Image(decode_message(message, color=message.encoding != "mono8")))


def _log_range(message: Range) -> None:
    """Too near shows as 0, and blind as a gap."""
    rr.log("nearest_mm", rr.Scalars(0.0 if message.range == -math.inf else 1000 * message.range))
