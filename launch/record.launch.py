"""Record what a replay needs, beside a running pipeline: `record.launch.py output:=BAG`."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction, Shutdown

from ssle_common import names
from ssle_common.environment import dds_environment

ALWAYS = (names.TF_TOPIC, names.STATIC_TF_TOPIC, names.ARM_JOINTS_TOPIC, names.DIAGNOSTICS_TOPIC)
FLUSH_S = "30"


def generate_launch_description() -> LaunchDescription:
    images = names.full_topic(names.RAW_IMAGE_TOPIC)
    return LaunchDescription(
        [
            DeclareLaunchArgument("output", description="The bag's folder, which must be new"),
            DeclareLaunchArgument("topic", default_value=images, description="The image topic"),
            DeclareLaunchArgument("also", default_value="", description="More topics, with spaces"),
            OpaqueFunction(function=_recorder),
        ]
    )


def _recorder(context: LaunchContext) -> list[ExecuteProcess]:
    given = context.launch_configurations
    topics = map(names.absolute_topic, (given["topic"], *ALWAYS, *given["also"].split()))
    options = [f"--output={given['output']}", "--storage=mcap", "--disable-keyboard-controls"]
    return [
        ExecuteProcess(
            cmd=["ros2", "bag", "record", *options, "--topics", *topics],
            additional_env=dds_environment(),
            # A recorder that is killed while it writes leaves a bag with no index.
            sigterm_timeout=FLUSH_S,
            sigkill_timeout=FLUSH_S,
            output="screen",
            on_exit=Shutdown(),
        )
    ]
