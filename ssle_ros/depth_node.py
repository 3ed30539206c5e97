"""The depth node: rectified frames in; depth, point clouds and the nearest range out."""

import math
from pathlib import Path

import numpy as np
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, Range
from std_msgs.msg import Header

from ssle_common import messages, names
from ssle_common.errors import InputError
from ssle_common.geometry import field_extent
from ssle_common.node import QUEUE, FrameInput, SsleNode, publish_if_read
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.depth.estimator import DepthEstimator


class DepthNode(SsleNode):
    def __init__(self) -> None:
        super().__init__("depth")
        rig_name, model = self.setting("rig", ""), self.setting("model", "")
        if not rig_name:
            raise InputError("depth needs a calibration: set the parameter rig to a rig file")
        self._rig = load_depth_rig(rig_name)
        threads = self.threads_setting()
        self._estimator = DepthEstimator(self._rig, Path(model) if model else None, threads)
        self.health.facts["backend"] = self._estimator.backend.name

        self._points = self.create_publisher(PointCloud2, names.POINTS_TOPIC, QUEUE)
        self._range = self.create_publisher(Range, "range", QUEUE)
        self._depth = self.create_publisher(Image, names.DEPTH_TOPIC, QUEUE)
        self._info = self.create_publisher(CameraInfo, "depth/camera_info", QUEUE)
        self._stddev = self.create_publisher(Image, "depth/stddev", QUEUE)
        self._preview = self.create_publisher(Image, "depth/preview", QUEUE)
        FrameInput(self, names.RECTIFIED_TOPIC, self._on_frame)

    def _on_frame(self, rectified: np.ndarray, message: Image) -> str | None:
        frame, range_m = self._estimator.estimate(rectified), self._rig.working_range_m
        header = Header(stamp=message.header.stamp, frame_id=names.SCOPE_FRAME)

        def nearest() -> Range:
            # A Range points along x, as the scope's link does and its optical frame does not.
            along_x = Header(stamp=header.stamp, frame_id=names.SCOPE_LINK)
            field_of_view_rad = 2 * math.atan(field_extent(self._rig.lens))
            return messages.range_message(frame.nearest_m, range_m, field_of_view_rad, along_x)

        publish_if_read(self._range, nearest)
        publish_if_read(self._points, lambda: messages.cloud_message(frame.points_m(), header))
        publish_if_read(self._depth, lambda: messages.image_message(frame.depth_m, header))
        publish_if_read(self._info, lambda: messages.pinhole_message(frame.camera, header))
        publish_if_read(self._stddev, lambda: messages.image_message(frame.stddev_m, header))
        publish_if_read(
            self._preview, lambda: messages.image_message(frame.preview(range_m), header)
        )

        too_near = frame.too_near
        self.health.observed["too_near"] = str(too_near).lower()
        if too_near:
            self.health.warn(f"too near: a surface is nearer than {1000 * range_m[0]:.0f} mm")
        return frame.problem
