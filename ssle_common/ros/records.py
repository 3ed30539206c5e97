"""Arrays and dataclasses as ROS messages, in the form that `rosbags` gives them. It needs no ROS.

Such a record goes to a bag and to DDS alike as its `serialised` bytes.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.stores import ros2_jazzy as types

from ssle_common.geometry import Pinhole
from ssle_common.robot.links import Transform

TYPES = get_typestore(Stores.ROS2_JAZZY)
Time = types.builtin_interfaces__msg__Time
Header = types.std_msgs__msg__Header
Image = types.sensor_msgs__msg__Image
CameraInfo = types.sensor_msgs__msg__CameraInfo
PointCloud2 = types.sensor_msgs__msg__PointCloud2
Range = types.sensor_msgs__msg__Range
JointState = types.sensor_msgs__msg__JointState
TFMessage = types.tf2_msgs__msg__TFMessage
TransformStamped = types.geometry_msgs__msg__TransformStamped
Path = types.nav_msgs__msg__Path
Clock = types.rosgraph_msgs__msg__Clock
_Field, _Quaternion = types.sensor_msgs__msg__PointField, types.geometry_msgs__msg__Quaternion

Records = Mapping[str, Callable[[], Any]]
"""By topic, what builds its record. Nothing is built for a topic that nobody reads."""

_ENCODINGS = {
    ("uint8", 2): "mono8",
    ("uint16", 2): "mono16",
    ("uint8", 3): "bgr8",
    ("float32", 2): "32FC1",
}
_FIELDS = [_Field(name, 4 * n, _Field.FLOAT32, 1) for n, name in enumerate(("x", "y", "z", "rgb"))]
_WHOLE_IMAGE = types.sensor_msgs__msg__RegionOfInterest(0, 0, 0, 0, False)


def serialised(record: Any) -> memoryview:
    return TYPES.serialize_cdr(record, record.__msgtype__)


def time(stamp_ns: int) -> Time:
    return Time(*divmod(stamp_ns, 10**9))


def header(stamp_ns: int, frame: str = "") -> Header:
    return Header(time(stamp_ns), frame)


def image(pixels: np.ndarray, header: Header) -> Image:
    """From grey uint8 or uint16, BGR uint8, or float32."""
    (height, width), encoding = pixels.shape[:2], _ENCODINGS[pixels.dtype.name, pixels.ndim]
    return Image(header, height, width, encoding, 0, pixels.nbytes // height, _bytes(pixels))


def cloud(points_m: np.ndarray, header: Header) -> PointCloud2:
    """An organised cloud, from float32 `(height, width, 3)`."""
    height, width, _ = points_m.shape
    data = _bytes(points_m)
    return PointCloud2(header, height, width, _FIELDS[:3], False, 12, 12 * width, data, False)


def colored_cloud(points: np.ndarray, colors: np.ndarray, header: Header) -> PointCloud2:
    """An unorganised cloud with PCL's packed colour, from `(n, 3)` points and RGB colours."""
    rows = np.zeros((len(points), 16), np.uint8)
    rows[:, :12] = np.ascontiguousarray(points, "<f4").view(np.uint8)
    rows[:, 12:15] = colors[:, ::-1]
    return PointCloud2(header, 1, len(rows), _FIELDS, False, 16, rows.size, rows.ravel(), True)


def camera_info(
    header: Header,
    shape: tuple[int, ...],
    K: np.ndarray | None,
    distortion_model: str = "plumb_bob",
    D: np.ndarray | None = None,
) -> CameraInfo:
    """For an image of this shape. With no `K`, the zeros tell tools that it is uncalibrated."""
    R, D = np.eye(3), np.zeros(5) if D is None else D
    if K is None:
        distortion_model, D, K, R = "", np.empty(0), 0 * R, 0 * R
    matrices = (K.ravel(), R.ravel(), (K @ np.eye(3, 4)).ravel())
    return CameraInfo(
        header, shape[0], shape[1], distortion_model, D, *matrices, 0, 0, _WHOLE_IMAGE
    )


def pinhole_info(camera: Pinhole, header: Header) -> CameraInfo:
    return camera_info(header, (camera.size_px, camera.size_px), camera.K)


def nearest(
    range_m: float, limits_m: tuple[float, float], field_of_view_rad: float, header: Header
) -> Range:
    return Range(header, Range.INFRARED, field_of_view_rad, *limits_m, range_m, 0.0)


def joints(angles_rad: Mapping[str, float], stamp_ns: int) -> JointState:
    positions, none = np.array([*angles_rad.values()], float), np.empty(0)
    return JointState(header(stamp_ns), [*angles_rad], positions, none, none)


def tf(links: Iterable[Transform], stamp_ns: int = 0) -> TFMessage:
    def stamped(link: Transform) -> TransformStamped:
        shift = types.geometry_msgs__msg__Vector3(*link.position_m)
        transform = types.geometry_msgs__msg__Transform(shift, _Quaternion(*link.q_xyzw))
        return TransformStamped(header(stamp_ns, link.parent), link.child, transform)

    return TFMessage([stamped(link) for link in links])


def path(times_ns: list[int], samples: list[list[float]], whole: Header) -> Path:
    """Each sample is a position and then a quaternion xyzw."""

    def stamped(time_ns: int, sample: list[float]) -> Any:
        position = types.geometry_msgs__msg__Point(*sample[:3])
        pose = types.geometry_msgs__msg__Pose(position, _Quaternion(*sample[3:]))
        return types.geometry_msgs__msg__PoseStamped(header(time_ns, whole.frame_id), pose)

    return Path(whole, [stamped(*pair) for pair in zip(times_ns, samples, strict=True)])


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array).view(np.uint8).ravel()
