"""Arrays and dataclasses to ROS messages. `frames.decode_message` goes the other way."""

from importlib.util import find_spec

import numpy as np
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2, PointField, Range
from std_msgs.msg import Header

from ssle_common.errors import InputError
from ssle_common.geometry import Pinhole
from ssle_common.health import Report
from ssle_common.links import Transform

HAS_TF = find_spec("tf2_msgs") is not None
_ENCODINGS = {("uint8", 2): "mono8", ("uint8", 3): "bgr8", ("float32", 2): "32FC1"}
_XYZ_FIELDS = [
    PointField(name=name, offset=4 * index, datatype=PointField.FLOAT32, count=1)
    for index, name in enumerate("xyz")
]


def time_message(stamp_ns: int) -> Time:
    sec, nanosec = divmod(stamp_ns, 10**9)
    return Time(sec=sec, nanosec=nanosec)


def stamp_ns(header: Header) -> int:
    return header.stamp.sec * 10**9 + header.stamp.nanosec


def image_message(image: np.ndarray, header: Header) -> Image:
    """From grey or BGR uint8, or from float32."""
    image = np.ascontiguousarray(image)
    height, width = image.shape[:2]
    encoding = _ENCODINGS[image.dtype.name, image.ndim]
    message = Image(header=header, height=height, width=width, encoding=encoding)
    message.step = image.nbytes // height
    # Filling in place is thousands of times faster than assigning an ndarray.
    message.data.frombytes(image.data.cast("B"))
    return message


def depth_from_message(message: Image) -> np.ndarray:
    """From a 32FC1 message of `image_message`."""
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width)


def cloud_message(points_m: np.ndarray, header: Header) -> PointCloud2:
    """An organised cloud, from contiguous float32 `(height, width, 3)`."""
    height, width, _ = points_m.shape
    message = PointCloud2(header=header, height=height, width=width, fields=_XYZ_FIELDS)
    message.point_step, message.row_step = 12, 12 * width
    message.data.frombytes(points_m.data.cast("B"))
    return message


def colored_cloud_message(points: np.ndarray, colors: np.ndarray, header: Header) -> PointCloud2:
    """An unorganised cloud with PCL's packed colour, from `(n, 3)` points and RGB colours."""
    rgb = PointField(name="rgb", offset=12, datatype=PointField.FLOAT32, count=1)
    rows = np.zeros((len(points), 16), np.uint8)
    rows[:, :12], rows[:, 12:15] = (
        np.ascontiguousarray(points, "<f4").view(np.uint8),
        colors[:, ::-1],
    )
    message = PointCloud2(header=header, height=1, width=len(rows), fields=[*_XYZ_FIELDS, rgb])
    message.point_step, message.row_step, message.is_dense = 16, rows.size, True
    message.data.frombytes(rows.tobytes())
    return message


def points_from_message(message: PointCloud2) -> np.ndarray:
    """From a message of `cloud_message`."""
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width, 3)


def colored_points_from_message(message: PointCloud2) -> tuple[np.ndarray, np.ndarray]:
    """`(n, 3)` points and RGB colours, from float32 x, y, z and PCL's packed colour."""
    offsets = {field.name: field.offset for field in message.fields}
    color = offsets.get("rgba", offsets.get("rgb"))
    count = message.height * message.width
    packed = len(message.data) == count * message.point_step and not message.is_bigendian
    if color is None or not packed or not offsets.keys() >= set("xyz"):
        raise InputError("the cloud does not hold packed little-endian x, y, z and rgba")
    rows = np.frombuffer(message.data, np.uint8).reshape(count, message.point_step)
    points = np.hstack([rows[:, offsets[axis] : offsets[axis] + 4] for axis in "xyz"]).view("<f4")
    return points, rows[:, [color + 2, color + 1, color]]


def camera_info_message(
    header: Header,
    shape: tuple[int, ...],
    K: np.ndarray | None,
    distortion_model: str = "plumb_bob",
    D: np.ndarray | None = None,
) -> CameraInfo:
    """For an image of this shape. With no `K`, the zeros tell tools that it is uncalibrated."""
    message = CameraInfo(header=header, height=shape[0], width=shape[1])
    if K is None:
        return message
    message.k[:], message.r[::4] = K.ravel(), 1
    message.p.reshape(3, 4)[:, :3] = K
    message.distortion_model = distortion_model
    message.d.frombytes((np.zeros(5) if D is None else D).tobytes())
    return message


def pinhole_message(camera: Pinhole, header: Header) -> CameraInfo:
    return camera_info_message(header, (camera.size_px, camera.size_px), camera.K)


def range_message(
    range_m: float, limits_m: tuple[float, float], field_of_view_rad: float, header: Header
) -> Range:
    message = Range(header=header, radiation_type=Range.INFRARED, range=range_m)
    message.min_range, message.max_range = limits_m
    message.field_of_view = field_of_view_rad
    return message


def joint_message(name: str, angle_rad: float, stamp: Time) -> JointState:
    return JointState(header=Header(stamp=stamp), name=[name], position=[angle_rad])


def transform_message(transform: Transform, stamp: Time) -> TransformStamped:
    message = TransformStamped(child_frame_id=transform.child)
    message.header.stamp, message.header.frame_id = stamp, transform.parent
    q = message.transform.rotation
    q.x, q.y, q.z, q.w = transform.q_xyzw
    return message


def status_message(name: str, report: Report) -> DiagnosticStatus:
    values = [KeyValue(key=key, value=value) for key, value in report.values.items()]
    return DiagnosticStatus(
        level=bytes([report.level]),
        name=name,
        message=report.message,
        hardware_id="ssle",
        values=values,
    )
