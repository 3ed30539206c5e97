"""The tracker node: raw frames in; calibration, roll and rectified frames out."""

import numpy as np
from builtin_interfaces.msg import Time
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, JointState
from std_msgs.msg import Header

from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.rectify import Rectifier
from ssle_calib_ros.tracker import Track, Tracker
from ssle_common import messages, names
from ssle_common.errors import InputError
from ssle_common.frames import AngleTopic
from ssle_common.geometry import ScopePose
from ssle_common.lens import Lens
from ssle_common.links import roll_transforms, tip_transform
from ssle_common.node import QUEUE, FrameInput, SsleNode, encoder_input, publish_if_read
from ssle_common.rig import load_optics

if messages.HAS_TF:
    from tf2_msgs.msg import TFMessage


class TrackerNode(SsleNode):
    def __init__(self) -> None:
        super().__init__("tracker")
        rig_name, mount = self.setting("rig", ""), self.setting("mount", "head")
        if mount not in ("head", "scope"):
            raise InputError(f"the parameter mount must be head or scope, not {mount!r}")
        optics = load_optics(rig_name) if rig_name else None
        lens = optics.lens if optics else None
        angles = AngleTopic(self.setting("angle_topic", ""), self.setting("angle_joint", ""))
        self._tracker = Tracker(optics)
        self._encoder = encoder_input(self, angles) if angles.name else None
        self._shape: tuple[int, ...] | None = None
        self._roll = RollOutput(self, lens, head_is_root=mount == "head")
        self._calibrated = CalibratedOutput(self, lens) if lens else None
        self._info = self.create_publisher(CameraInfo, "scope/camera_info", QUEUE)
        self._raw = self.create_publisher(Image, "scope/image_raw", QUEUE)
        self.health.facts["rig"] = rig_name or "none"
        FrameInput(self, names.RAW_IMAGE_TOPIC, self._on_frame)

    def _on_frame(self, image: np.ndarray, message: Image) -> str | None:
        shape = (message.height, message.width)
        if self._shape not in (None, shape):
            self.health.warn(f"the frame size changed to {message.width}x{message.height}")
        self._shape = shape
        stamp, stamp_ns = message.header.stamp, messages.stamp_ns(message.header)
        encoder_rad = self._encoder.at(stamp_ns) if self._encoder else None
        if self._encoder and encoder_rad is None:
            cause = self._encoder.problem or "no sample lies near the image's stamp"
            self.health.warn(f"the angle topic gives no angle: {cause}")
        track = self._tracker.track(image, stamp_ns, encoder_rad)
        pose = track.pose or track.coasted_pose
        message.header.frame_id = names.CAMERA_FRAME

        def camera_info() -> CameraInfo:
            if self._calibrated and pose:
                return self._calibrated.raw_info(message.header, shape, pose)
            return messages.camera_info_message(message.header, shape, None)

        if self._calibrated:
            self._calibrated.publish_rectified(image, track.pose, stamp)
        else:
            self.health.warn("no rig file, so no calibration and no depth")
        if pose:
            self._roll.publish(pose.roll_rad, stamp)
        publish_if_read(self._info, camera_info)
        publish_if_read(self._raw, lambda: message)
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


class CalibratedOutput:
    """What the tracker can publish only with a lens descriptor."""

    def __init__(self, node: SsleNode, lens: Lens) -> None:
        self._lens = lens
        self._rectifier = Rectifier(lens)
        self._image = node.create_publisher(Image, names.RECTIFIED_TOPIC, QUEUE)
        self._info = node.create_publisher(CameraInfo, "rectified/camera_info", QUEUE)

    def raw_info(self, header: Header, shape: tuple[int, ...], pose: ScopePose) -> CameraInfo:
        camera = raw_camera(self._lens, pose)
        return messages.camera_info_message(
            header, shape, camera.K, camera.distortion_model, camera.D
        )

    def publish_rectified(self, image: np.ndarray, pose: ScopePose | None, stamp: Time) -> None:
        """Black without a pose, so that every reader learns at once that the sensor is blind."""
        header, camera = Header(stamp=stamp, frame_id=names.SCOPE_FRAME), self._rectifier.camera

        def rectified() -> Image:
            if pose is None:
                return messages.image_message(np.zeros((camera.size_px,) * 2, np.uint8), header)
            return messages.image_message(self._rectifier.rectify(image, pose), header)

        publish_if_read(self._image, rectified)
        publish_if_read(self._info, lambda: messages.pinhole_message(camera, header))


class RollOutput:
    """The scope's roll, as a joint state and on `/tf`."""

    def __init__(self, node: SsleNode, lens: Lens | None, head_is_root: bool) -> None:
        self._head_is_root = head_is_root
        self._joint = node.create_publisher(JointState, names.ROLL_TOPIC, QUEUE)
        self._tf = None
        if not messages.HAS_TF:
            node.get_logger().info("tf2_msgs is not installed, so nothing is published on /tf")
            return
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        if lens:
            latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
            tip = messages.transform_message(tip_transform(lens.view_angle_deg), Time())
            node.create_publisher(TFMessage, "/tf_static", latched).publish(
                TFMessage(transforms=[tip])
            )

    def publish(self, roll_rad: float, stamp: Time) -> None:
        def tf() -> "TFMessage":
            transforms = roll_transforms(roll_rad, self._head_is_root)
            return TFMessage(transforms=[messages.transform_message(t, stamp) for t in transforms])

        publish_if_read(
            self._joint, lambda: messages.joint_message(names.ROLL_JOINT, roll_rad, stamp)
        )
        if self._tf:
            publish_if_read(self._tf, tf)
