"""The pipeline on the simulated scope: `ros2 launch ssle_ros sim.launch.py rviz:=true`."""

from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription

from ssle_common.resources import resource


def generate_launch_description() -> LaunchDescription:
    pipeline = str(resource("launch/pipeline.launch.py"))
    return LaunchDescription(
        [IncludeLaunchDescription(pipeline, launch_arguments=[("source", "sim")])]
    )
