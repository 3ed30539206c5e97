"""The scope's mount in the terms of a robot's description."""

import warnings
from xml.etree.ElementTree import Element, SubElement, tostring

from scipy.spatial.transform import Rotation

from ssle_common.resources import resource
from ssle_common.robot.links import Transform, held_part


def origin_of(link: Transform) -> dict[str, str]:
    """The `xyz` and `rpy` of a URDF `origin`."""
    # A shaft along the tool's z is at the pole of these angles, where any of many triples serves.
    with warnings.catch_warnings(action="ignore"):
        rpy_rad = Rotation.from_quat(link.q_xyzw).as_euler("xyz")
    parts = {"xyz": link.position_m, "rpy": rpy_rad}
    return {name: " ".join(f"{value:.6f}" for value in values) for name, values in parts.items()}


def ur_description(mount: Transform, sizes_m: dict[str, float]) -> bytes:
    """A xacro file: the UR driver's own robot, with the scope on it. `sizes_m` go to our macro."""
    robot = Element("robot", {"xmlns:xacro": "http://wiki.ros.org/xacro", "name": "$(arg name)"})
    SubElement(robot, "xacro:include", filename="$(find ur_robot_driver)/urdf/ur.urdf.xacro")
    SubElement(robot, "xacro:include", filename=str(resource("urdf/scope.urdf.xacro")))
    sizes = {name: str(size_m) for name, size_m in sizes_m.items()}
    place = {"parent": mount.parent, "mount": held_part(mount)}
    scope = SubElement(robot, "xacro:ssle_scope", place | sizes)
    SubElement(scope, "origin", origin_of(mount))
    return tostring(robot)
