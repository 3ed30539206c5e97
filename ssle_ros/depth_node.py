"""The depth node: rectified frames in; depth, point clouds and the nearest range out."""

from pathlib import Path
from typing import Any

import numpy as np

from ssle_common import names
from ssle_common.errors import InputError
from ssle_common.frames import stamp_of
from ssle_common.ros.inputs import FrameInput
from ssle_common.ros.node import SsleNode
from ssle_ros.depth.backends.backend import AUTO
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.depth.estimator import DepthEstimator
from ssle_ros.depth.topics import DEPTH_TOPICS, depth_records


class DepthNode(SsleNode):
    def __init__(self) -> None:
        super().__init__("depth")
        rig_name, model = self.setting("rig", ""), self.setting("model", "")
        if not rig_name:
            raise InputError("depth needs a calibration: set the parameter rig to a rig file")
        self._rig = load_depth_rig(rig_name)
        threads, backend = self.threads_setting(), self.setting("backend", AUTO)
        self._estimator = DepthEstimator(
            self._rig, Path(model) if model else None, threads, backend, self.get_logger().info
        )
        self.health.facts["backend"] = self._estimator.backend.name

        for topic, kind in DEPTH_TOPICS.items():
            self.advertise(topic, kind)
        FrameInput(self, names.RECTIFIED_TOPIC, self._on_frame)

    def _on_frame(self, rectified: np.ndarray, message: Any) -> str | None:
        frame, range_m = self._estimator.estimate(rectified), self._rig.working_range_m
        self.send(depth_records(frame, self._rig, stamp_of(message)))
        too_near = frame.too_near
        self.health.observed["too_near"] = str(too_near).lower()
        if too_near:
            self.health.warn(f"too near: a surface is nearer than {1000 * range_m[0]:.0f} mm")
        return frame.problem
