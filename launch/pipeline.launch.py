"""The camera, tracker, depth and reconstruction nodes. The other launch files include this one."""

import sys
from typing import Any

import yaml
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, TimerAction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from ssle_cli.graph.plan import Request, plan_graph
from ssle_cli.graph.processes import Restarts
from ssle_cli.graph.spinnaker import spinnaker_parameters
from ssle_common.environment import dds_environment
from ssle_common.names import MAP_FRAME, MOUNT_LINKS, NAMESPACE
from ssle_common.resources import resource
from ssle_common.ros.parameters import Parameters, refuse_misspelt

TEXTS = {
    "rig": "A rig file, or reference",
    "topic": "The image topic, of a bag or for the source topic",
    "params": "A parameter file",
    "serial": "The FLIR camera's serial number",
    "handeye": "A hand-eye calibration to publish, where the robot's description lacks the scope",
    "backend": "For depth. Default: auto",
    "mount": "What the arm holds: head or scope",
}
SWITCHES = {
    "reconstruct": "Fuse the frames into one cloud",
    "arm": "Also publish the arm: a simulated UR5, or a bag's",
    "view": "Show the topics in Rerun",
    "sim_time": "Publish a bag's time on /clock, and follow it",
}
CAMERA = {
    "loop": "Start a recording again at its end. Default: true",
    "start_s": "Start a recording this far in",
    "speed": "Of a recording. Default: 1",
}
KNOWN = (*TEXTS, *SWITCHES, *CAMERA, "source", "input", "driver", "rviz")


def generate_launch_description() -> LaunchDescription:
    switches = SWITCHES | {"rviz": "Show the topics in RViz"}
    return LaunchDescription(
        [
            DeclareLaunchArgument("source", description="flir, sim, topic, or a recording's path"),
            *(
                DeclareLaunchArgument(name, default_value="", description=words)
                for name, words in (TEXTS | CAMERA).items()
            ),
            *(
                DeclareLaunchArgument(
                    name, default_value="false", description=words, choices=["true", "false"]
                )
                for name, words in switches.items()
            ),
            DeclareLaunchArgument(
                "driver",
                default_value="aravis",
                description="For the source flir: our node, or spinnaker_camera_driver",
                choices=["aravis", "spinnaker"],
            ),
            OpaqueFunction(function=_nodes),
        ]
    )


def _nodes(context: LaunchContext) -> list[Node]:
    given = context.launch_configurations
    # Any other file that includes this one has arguments of its own.
    if "ssle_ros" in sys.argv and "ur5.launch.py" not in sys.argv:
        refuse_misspelt(given, KNOWN, "launch argument")
    request = Request(
        given["source"],
        **{name: given[name] for name in TEXTS},
        **{name: given[name] == "true" for name in SWITCHES},
        camera={name: yaml.safe_load(given[name]) for name in CAMERA if given[name]},
    )
    restarts = Restarts(plan := plan_graph(request))

    def start(name: str) -> Node:
        def on_exit(event: Any, context: LaunchContext) -> Action | None:
            if context.is_shutdown:
                return None
            restarts.note(name, event.returncode)  # Its error ends the launch, with status 1.
            # Ctrl-C reaches the nodes before it reaches us, and then cancels this.
            return TimerAction(period=0.3, actions=[start(name)])

        program, settings = ("ssle_ros", "ssle_node", [name]), plan.nodes[name]
        if (name, request.source, given["driver"]) == ("camera", "flir", "spinnaker"):
            program = ("spinnaker_camera_driver", "camera_driver_node", [])
            settings = spinnaker_parameters(settings)
        return _node(
            *program,
            settings,
            name=name,
            namespace=NAMESPACE,
            remappings=list(plan.remappings.items()),
            output="screen",
            # A launch that fails half way leaves its processes behind.
            prefix="setpriv --pdeathsig TERM",
            on_exit=on_exit,
        )

    nodes = [start(name) for name in plan.nodes]
    if given["rviz"] == "true":
        tracker = plan.nodes["tracker"]
        frame = MAP_FRAME if request.reconstruct else MOUNT_LINKS[str(tracker["mount"])]
        on_arm = plan.on_arm or given.get("rviz_layout") == "ur5"
        layout = ["-d", str(resource(f"config/{'ur5' if on_arm else 'ssle'}.rviz"))]
        layout += [] if on_arm else ["-f", frame]
        nodes.append(_node("rviz2", "rviz2", layout, {"use_sim_time": tracker["use_sim_time"]}))
    return nodes


def _node(
    package: str, program: str, arguments: list[str], settings: Parameters, **options: Any
) -> Node:
    """Each value keeps its type, so that a serial number stays a string."""
    typed = {key: ParameterValue(value, value_type=type(value)) for key, value in settings.items()}
    return Node(
        package=package,
        executable=program,
        arguments=arguments,
        parameters=[typed],
        additional_env=dds_environment(),
        **options,
    )
