"""The camera, tracker, depth and reconstruction nodes. The other launch files include this one."""

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ssle_cli.plan import plan_graph
from ssle_common.environment import dds_environment
from ssle_common.names import MAP_FRAME, NAMESPACE
from ssle_common.resources import resource


def generate_launch_description() -> LaunchDescription:
    return LaunchDescription(
        [
            DeclareLaunchArgument("source", description="sim, topic, or a recording's path"),
            DeclareLaunchArgument("rig", default_value="", description="A rig file, or reference"),
            DeclareLaunchArgument("topic", default_value="", description="The image topic"),
            DeclareLaunchArgument("params", default_value="", description="A parameter file"),
            DeclareLaunchArgument("reconstruct", default_value="false", choices=["true", "false"]),
            DeclareLaunchArgument("rviz", default_value="false", choices=["true", "false"]),
            OpaqueFunction(function=_nodes),
        ]
    )


def _nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    reconstruct = given["reconstruct"] == "true"
    plan = plan_graph(given["source"], given["rig"], given["topic"], given["params"], reconstruct)
    nodes = [
        Node(
            package="ssle_ros",
            executable="ssle_node",
            arguments=[name],
            name=name,
            namespace=NAMESPACE,
            parameters=[
                {
                    key: ParameterValue(value, value_type=type(value))
                    for key, value in settings.items()
                },
            ],
            remappings=list(plan.remappings.items()),
            output="screen",
            on_exit=Shutdown(),
        )
        for name, settings in plan.nodes.items()
    ]
    if given["rviz"] == "true":
        layout = ["-d", str(resource("config/ssle.rviz")), *(["-f", MAP_FRAME] * reconstruct)]
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=layout,
                additional_env=dds_environment(),
            )
        )
    return nodes
