"""What needs rclpy's own message types. `records` builds ours, and `frames` decodes images."""

from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from sensor_msgs.msg import Image, PointCloud2

from ssle_common.errors import InputError
from ssle_common.ros.health import Report

HAS_TF = find_spec("tf2_msgs") is not None


@cache
def ros_type(name: str) -> Any:
    """rclpy's class for a name such as `sensor_msgs/msg/Image`."""
    package, _, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


def depth_from_message(message: Image) -> np.ndarray:
    """From a 32FC1 message of `records.image`."""
    return np.frombuffer(message.data, np.float32).reshape(message.height, message.width)


def points_from_message(message: PointCloud2) -> np.ndarray:
    """From a message of `records.cloud`."""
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


def status_message(name: str, report: Report) -> DiagnosticStatus:
    values = [KeyValue(key=key, value=value) for key, value in report.values.items()]
    return DiagnosticStatus(
        level=bytes([report.level]),
        name=name,
        message=report.message,
        hardware_id="ssle",
        values=values,
    )
