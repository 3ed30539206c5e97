"""What the tracker says of each frame, for its node and for a bag of results alike."""

from collections.abc import Callable

import numpy as np

from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.tracker import Track
from ssle_common import names
from ssle_common.geometry import RECTIFIED_SIZE_PX, Pinhole
from ssle_common.lens import Lens
from ssle_common.robot.links import Transform, fixed_transforms, held_part, roll_transforms
from ssle_common.ros import records

RAW_INFO_TOPIC, RECTIFIED_INFO_TOPIC = "scope/camera_info", "rectified/camera_info"


class TrackerTopics:
    """`held` is what the arm holds, unless a `mount` from a hand-eye file says so."""

    def __init__(self, lens: Lens | None, held: str, mount: Transform | None) -> None:
        self._lens = lens
        self._head_is_root = (held_part(mount) if mount else held) == "head"
        self.fixed = [*(fixed_transforms(lens) if lens else []), *([mount] if mount else [])]
        """For `/tf_static`."""
        self.kinds: dict[str, type] = {
            names.ROLL_TOPIC: records.JointState,
            names.TF_TOPIC: records.TFMessage,
            RAW_INFO_TOPIC: records.CameraInfo,
        }
        if lens:
            self.kinds[names.RECTIFIED_TOPIC] = records.Image
            self.kinds[RECTIFIED_INFO_TOPIC] = records.CameraInfo

    def of_frame(
        self,
        track: Track,
        shape: tuple[int, ...],
        rectified: Callable[[], np.ndarray],
        stamp_ns: int,
    ) -> records.Records:
        """A frame with no pose is answered too, so that readers learn at once of the blindness."""
        lens, pose = self._lens, track.pose or track.coasted_pose
        raw, scope = (records.header(stamp_ns, f) for f in (names.CAMERA_FRAME, names.SCOPE_FRAME))

        def raw_info() -> records.CameraInfo:
            if not (lens and pose):
                return records.camera_info(raw, shape, None)
            camera = raw_camera(lens, pose)
            return records.camera_info(raw, shape, camera.K, camera.distortion_model, camera.D)

        builders: dict[str, Callable[[], object]] = {}
        if lens:
            builders[names.RECTIFIED_TOPIC] = lambda: records.image(rectified(), scope)
            builders[RECTIFIED_INFO_TOPIC] = lambda: records.pinhole_info(
                Pinhole.covering(lens, RECTIFIED_SIZE_PX), scope
            )
        if pose:
            joint = {names.ROLL_JOINT: pose.roll_rad}
            builders[names.ROLL_TOPIC] = lambda: records.joints(joint, stamp_ns)
            builders[names.TF_TOPIC] = lambda: records.tf(
                roll_transforms(pose.roll_rad, self._head_is_root), stamp_ns
            )
        return builders | {RAW_INFO_TOPIC: raw_info}
