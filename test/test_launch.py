"""The launch files, under a real `ros2 launch` of an installed ssle_ros. Others skip."""

import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
import xacro
from fake_camera import fake_camera
from helpers import ROOT, truth_of
from rides import messages_of
from ros_client import client
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, JointState, PointCloud2

from ssle_common.frames import stamp_of
from ssle_common.resources import resource
from ssle_common.robot.handeye_file import load_mount
from ssle_common.robot.urdf import ur_description

pytest.importorskip("launch_ros")
HANDEYE = ROOT / "test/data/handeye_v1.calib"


def need(package):
    from ament_index_python import get_packages_with_prefixes

    if package not in get_packages_with_prefixes():
        pytest.skip(f"{package} is not installed")


@contextmanager
def launched(name, **arguments):
    """Fails unless Ctrl-C then ends each of our processes cleanly."""
    need("ssle_ros")
    command = ["ros2", "launch", "ssle_ros", f"{name}.launch.py"]
    command += [f"{key}:={value}" for key, value in arguments.items()]
    with tempfile.TemporaryFile("w+") as file:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT
        )
        try:
            yield
        finally:
            process.send_signal(signal.SIGINT)
            status = process.wait(60)
            file.seek(0)
            print(log := file.read())
    assert status == 0 and "Traceback" not in log
    assert not [line for line in log.splitlines() if "ssle_node" in line and "has died" in line]


def test_the_whole_graph_comes_up_on_the_simulated_arm():
    with launched("sim", arm="true", reconstruct="true"), client() as ros:
        ros.listen("endovggt/points", PointCloud2)
        ros.until(
            lambda: any(m.header.frame_id == "base_link" for m in ros.received["endovggt/points"]),
            120,
        )
        nodes = {f"{space}/{name}" for name, space in ros.node.get_node_names_and_namespaces()}
        assert nodes >= {f"/ssle/{name}" for name in ("camera", "tracker", "depth", "endovggt")}


def test_a_replay_has_the_bags_time_and_arm(arm_bag):
    stamps_ns = [truth["stamp_ns"] for truth in truth_of(arm_bag).values()]
    with launched("replay", input=arm_bag, rig="reference", start_s=0.9), client() as ros:
        topics = {"points": PointCloud2, "/clock": Clock, "/joint_states": JointState}
        for topic, kind in topics.items():
            ros.listen(topic, kind)
        ros.until(lambda: all(len(ros.received[topic]) > 8 for topic in topics))
        assert {stamp_of(cloud) for cloud in ros.received["points"]} == {*stamps_ns[4:]}


@pytest.mark.usefixtures("aravis", "own_network")
def test_a_serial_number_stays_a_string():
    with fake_camera("0104"), launched("pipeline", source="flir", serial="0104"), client() as ros:
        ros.listen("camera/image_raw", Image)
        assert ros.until(lambda: ros.received["camera/image_raw"])[0].width == 256


def test_a_recording_holds_the_images_and_the_arm(tmp_path):
    need("ros2bag")
    with launched("sim", arm="true"), launched("record", output=tmp_path / "bag"), client() as ros:
        ros.listen("points", PointCloud2)
        ros.until(lambda: len(ros.received["points"]) > 100)
    assert messages_of(tmp_path / "bag").keys() >= {"/ssle/camera/image_raw", "/tf", "/tf_static"}


def test_the_scope_joins_the_drivers_description_and_moveits(tmp_path):
    need("ur_moveit_config")
    (tmp_path / "r.xacro").write_bytes(ur_description(load_mount(HANDEYE, None), {}))
    robot, semantic = (
        ElementTree.fromstring(
            xacro.process_file(str(file), mappings={"name": "ur5", **more}).toxml()
        )
        for file, more in (
            (tmp_path / "r.xacro", {"ur_type": "ur5"}),
            (ROOT / "urdf/ur_scope.srdf.xacro", {"mount_link": "ssle_head_link"}),
        )
    )
    assert robot.find("joint[@name='ssle_mount_joint']/parent").get("link") == "tool0"
    assert robot.find("ros2_control") is not None and robot.get("name") == semantic.get("name")
    assert semantic.find("disable_collisions[@link2='ssle_head_link']") is not None
    assert semantic.find("group") is not None


def test_tissue_reaches_the_planning_scene_of_a_mock_arm():
    need("moveit_ros_perception")
    from moveit_msgs.srv import GetPlanningScene

    arguments = {"source": "sim", "rig": "reference", "handeye": HANDEYE, "moveit": "true"}
    with launched("ur5", use_mock_hardware="true", **arguments), client() as ros:
        service, answers = ros.node.create_client(GetPlanningScene, "/get_planning_scene"), []

        def voxels():
            return any(a.done() and a.result().scene.world.octomap.octomap.data for a in answers)

        ros.until(
            voxels, 120, lambda: answers.append(service.call_async(GetPlanningScene.Request())), 2
        )


def test_the_ur5_file_gives_the_driver_our_description_and_keeps_it_passive(monkeypatch):
    """The real launch files, up to the point at which they would start a program."""
    need("ur_robot_driver")
    from launch import LaunchDescription, LaunchService
    from launch.actions import IncludeLaunchDescription
    from launch_ros.actions import Node

    started = []

    def note(node, context):
        node._perform_substitutions(context)
        context.extend_locals({"ros_specific_arguments": {"name": "", "ns": ""}})
        words = ["".join(part.perform(context) for part in word) for word in node.cmd[1:]]
        files = [Path(word) for word in words if "launch_params" in word]
        started.append(" ".join([node.node_name, *words, *map(Path.read_text, files)]))

    monkeypatch.setattr(Node, "execute", note)
    given = {
        "use_mock_hardware": "true",
        "source": "sim",
        "rig": "reference",
        "handeye": str(HANDEYE),
    }
    file = str(resource("launch/ur5.launch.py"))
    service = LaunchService()
    service.include_launch_description(
        LaunchDescription([IncludeLaunchDescription(file, launch_arguments=given.items())])
    )
    assert service.run() == 0
    assert any("ssle_mount_joint" in each and "GenericSystem" in each for each in started)
    assert any("/ssle/tracker" in each and "handeye: ''" in each for each in started)
    (spawner,) = (
        each
        for each in started
        if "scaled_joint_trajectory_controller " in each and "--controller-manager" in each
    )
    assert "--inactive" in spawner


def test_a_node_that_is_killed_starts_again(bag):
    with launched("replay", input=bag, rig="reference"), client() as ros:
        ros.listen("points", PointCloud2)
        ros.until(lambda: ros.received["points"])
        (depth,) = (p for p in psutil.Process().children(True) if "__node:=depth" in p.cmdline())
        depth.terminate()
        psutil.wait_procs([depth], 10)
        ros.received["points"].clear()
        ros.until(lambda: len(ros.received["points"]) > 60)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("sim.launch.py reconstuct:=true", "is reconstruct meant?"),
        ("sim.launch.py backend:=gpu", "depth node stopped with status 2"),
        ("ur5.launch.py use_mock_hardware:=true hand_eye:=a.calib", "is handeye meant?"),
    ],
)
def test_a_slip_or_a_nodes_error_fails_the_launch(words, cause):
    need("ur_robot_driver" if "ur5" in words else "ssle_ros")
    command = ["ros2", "launch", "ssle_ros", *words.split()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and cause in result.stdout + result.stderr
