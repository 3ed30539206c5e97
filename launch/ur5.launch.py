"""The UR driver with the scope on its arm, the pipeline, and MoveIt's planning scene.

It also takes the arguments of `pipeline.launch.py`, and of the driver's `ur_control.launch.py`.
"""

import re
import sys
import tempfile
from pathlib import Path

from ament_index_python import get_package_share_path
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    GroupAction,
    IncludeLaunchDescription,
    OpaqueFunction,
    RegisterEventHandler,
)
from launch.event_handlers import OnProcessExit, OnShutdown
from launch_ros.actions import Node

from ssle_common.environment import dds_environment
from ssle_common.errors import InputError
from ssle_common.resources import resource
from ssle_common.rig import load_optics
from ssle_common.robot.handeye_file import load_mount
from ssle_common.robot.links import Transform, held_part
from ssle_common.robot.urdf import ur_description
from ssle_common.ros.parameters import refuse_misspelt

SIZES_M = {"shaft_length": 0.3, "shaft_radius": 0.006, "head_length": 0.1, "head_radius": 0.04}
ARGUMENTS = {
    "robot_ip": ("", "The arm's address. Mock hardware needs none"),
    "ur_type": ("ur5", "The arm's model"),
    "use_mock_hardware": ("false", "Run the driver with no arm"),
    "activate_joint_controller": ("false", "Let the driver take trajectories from others"),
    "launch_dashboard_client": ("false", "Let others power the arm and run its programs"),
    "source": ("flir", "flir, sim or topic"),
    "rig": ("", "A rig file"),
    "handeye": ("", "From ssle handeye. Without it the scope is not on the arm"),
    "moveit": ("false", "Start move_group, with the tissue in its planning scene"),
    **{name: (str(size_m), "For collisions, in metres") for name, size_m in SIZES_M.items()},
}


def generate_launch_description() -> LaunchDescription:
    declared = (
        DeclareLaunchArgument(name, default_value=default, description=words)
        for name, (default, words) in ARGUMENTS.items()
    )
    return LaunchDescription([*declared, OpaqueFunction(function=_everything)])


def _everything(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    ours = resource("launch/pipeline.launch.py")
    control = get_package_share_path("ur_robot_driver") / "launch/ur_control.launch.py"
    if "ssle_ros" in sys.argv:  # A user's file that includes this one has arguments of its own.
        known = {*ARGUMENTS, *_declared(ours)}
        refuse_misspelt({*given} - _declared(control), known, "launch argument")
    mock, moveit = (given[name].lower() == "true" for name in ("use_mock_hardware", "moveit"))
    if not (mock or given["robot_ip"]):
        raise InputError("give the arm's robot_ip:=, or use_mock_hardware:=true")
    if given["source"] not in ("flir", "topic") and not mock:
        raise InputError("a real arm must not see simulated or recorded tissue")
    if moveit and not (given["handeye"] and given["rig"]):
        raise InputError("MoveIt needs the tissue in the right place: give rig:= and handeye:=")
    driver = {
        "ur_type": given["ur_type"],
        "robot_ip": given["robot_ip"] or "127.0.0.1",
        "launch_rviz": "false",
    }
    # The description holds the mount, so the tracker must not publish it too.
    pipeline = {"source": given["source"], "handeye": "", "arm": "false"}
    actions: list[Action] = []
    if given["handeye"]:
        mount = load_mount(
            given["handeye"], load_optics(given["rig"]).lens if given["rig"] else None
        )
        folder = tempfile.TemporaryDirectory(prefix="ssle_")
        description = Path(folder.name, "ur_scope.urdf.xacro")
        description.write_bytes(ur_description(mount, _sizes_m(given)))
        driver["description_file"] = str(description)
        pipeline |= {"mount": held_part(mount), "rviz_layout": "ur5"}
        actions.append(RegisterEventHandler(OnShutdown(on_shutdown=lambda *_: folder.cleanup())))
        actions += _move_group(given["ur_type"], mount) if moveit else []
    return [
        _included(ours, pipeline),
        IncludeLaunchDescription(str(control), launch_arguments=driver.items()),
        *actions,
    ]


def _declared(file: Path) -> set[str]:
    description = LaunchDescription([IncludeLaunchDescription(str(file))])
    return {argument.name for argument in description.get_launch_arguments()}


def _sizes_m(given: dict[str, str]) -> dict[str, float]:
    if wrong := [name for name in SIZES_M if not re.fullmatch(r"0?\.\d*[1-9]\d*", given[name])]:
        raise InputError(f"{', '.join(wrong)} must be in metres and below 1, such as 0.3")
    return {name: float(given[name]) for name in SIZES_M}


def _included(file: Path, arguments: dict[str, str]) -> Action:
    return GroupAction([IncludeLaunchDescription(str(file), launch_arguments=arguments.items())])


def _move_group(ur_type: str, mount: Transform) -> list[Action]:
    """It takes the robot's description from the driver's topic."""
    from moveit_configs_utils import MoveItConfigsBuilder

    semantic = {"name": ur_type, "mount_link": mount.child}
    config = (
        MoveItConfigsBuilder(robot_name="ur", package_name="ur_moveit_config")
        .robot_description_semantic(resource("urdf/ur_scope.srdf.xacro"), semantic)
        .sensors_3d(resource("config/sensors_3d.yaml"))
        .to_moveit_configs()
    )
    planner = Node(
        package="moveit_ros_move_group",
        executable="move_group",
        parameters=[config.to_dict(), {"publish_robot_description_semantic": True}],
        additional_env=dds_environment(),
        output="screen",
    )
    wait = Node(package="ur_robot_driver", executable="wait_for_robot_description")
    return [RegisterEventHandler(OnProcessExit(target_action=wait, on_exit=[planner])), wait]
