"""The tracker node: raw frames in; calibration, roll and rectified frames out."""

from typing import Any

import numpy as np

from ssle_calib_ros.rectify import Rectifier
from ssle_calib_ros.topics import TrackerTopics
from ssle_calib_ros.tracker import Track, Tracker
from ssle_common import names
from ssle_common.frames import AngleTopic, stamp_of
from ssle_common.rig import load_optics
from ssle_common.ros import records
from ssle_common.ros.inputs import FrameInput, encoder_input
from ssle_common.ros.messages import HAS_TF
from ssle_common.ros.node import SsleNode

PAIRED_IMAGE_TOPIC = "scope/image_raw"


class TrackerNode(SsleNode):
    def __init__(self) -> None:
        super().__init__("tracker")
        rig_name, held = self.setting("rig", ""), self.held_setting()
        optics = load_optics(rig_name) if rig_name else None
        lens, mount = optics.lens if optics else None, None
        if handeye := self.setting("handeye", ""):
            from ssle_common.robot.handeye_file import load_mount  # SciPy loads slowly.

            mount = load_mount(handeye, lens)
        angles = AngleTopic(self.setting("angle_topic", ""), self.setting("angle_joint", ""))
        self._tracker, self._topics = Tracker(optics), TrackerTopics(lens, held, mount)
        self._rectifier = Rectifier(lens) if lens else None
        self._encoder = encoder_input(self, angles) if angles.name else None
        self._shape: tuple[int, ...] | None = None
        for topic, kind in (self._topics.kinds | {PAIRED_IMAGE_TOPIC: records.Image}).items():
            self.advertise(topic, kind)
        if not HAS_TF:
            self.get_logger().info("tf2_msgs is not installed, so nothing is published on /tf")
        elif fixed := self._topics.fixed:
            self.advertise(names.STATIC_TF_TOPIC, records.TFMessage, latched=True)
            self.send({names.STATIC_TF_TOPIC: lambda: records.tf(fixed)})
        self.health.facts["rig"] = rig_name or "none"
        FrameInput(self, names.RAW_IMAGE_TOPIC, self._on_frame)

    def _on_frame(self, image: np.ndarray, message: Any) -> str | None:
        if self._shape not in (None, image.shape):
            self.health.warn("the frame size changed to {1}x{0}".format(*image.shape))
        self._shape, stamp_ns = image.shape, stamp_of(message)
        encoder_rad = self._encoder.at(stamp_ns) if self._encoder else None
        if self._encoder and encoder_rad is None:
            cause = self._encoder.problem or "no sample lies near the image's stamp"
            self.health.warn(f"the angle topic gives no angle: {cause}")
        track = self._tracker.track(image, stamp_ns, encoder_rad)

        def rectified() -> np.ndarray:
            assert self._rectifier
            return self._rectifier.rectify(image, track.pose)

        def paired_image() -> Any:
            if hasattr(message, "format"):
                return records.image(image, records.header(stamp_ns, names.CAMERA_FRAME))
            message.header.frame_id = names.CAMERA_FRAME
            return message

        self.send(self._topics.of_frame(track, image.shape, rectified, stamp_ns))
        self.send({PAIRED_IMAGE_TOPIC: paired_image})
        if not self._rectifier:
            self.health.warn("no rig file, so no calibration and no depth")
        self.health.observed = self._observed(track)
        return track.problem

    def _observed(self, track: Track) -> dict[str, str]:
        inspector = self._tracker.inspector
        verdict = "fits" if inspector.turns_rightly else "not checked"
        pivot = "{:.1f} {:.1f}".format(*inspector.orbit.pivot_px) if inspector.orbit else "unknown"
        return {
            "locked": str(track.pose is not None).lower(),
            "confidence": f"{track.confidence:.2f}",
            "angle_source": track.angle_source or "none",
            "lens": track.anomaly.value if track.anomaly else verdict,
            "rotation_center_px": pivot,
        }
