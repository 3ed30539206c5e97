"""The pipeline on a recording: `ros2 launch ssle_ros replay.launch.py input:=BAG rig:=FILE`."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration

from ssle_common.resources import resource


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("input", description="A rosbag, a video or a folder of images"),
            DeclareLaunchArgument(
                "sim_time", default_value="true", description="Follow a bag's time"
            ),
            DeclareLaunchArgument("arm", default_value="true", description="Play a bag's arm too"),
            IncludeLaunchDescription(
                str(resource("launch/pipeline.launch.py")),
                launch_arguments=[("source", LaunchConfiguration("input"))],
            ),
        ]
    )
