"""`ssle run` and `ssle demo` as processes: their sources, and how they end."""

import array
import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import cv2
import psutil
import pytest
from helpers import read_ply, ssle, truth_of
from rclpy.qos import ReliabilityPolicy
from ros_client import Run, client, values_of
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, JointState, PointCloud2, Range

from ssle_cli.graph.plan import Request, plan_graph
from ssle_cli.graph.processes import MAX_RESTARTS, Restarts
from ssle_common.environment import DDS_PROFILE_VARIABLES, dds_environment
from ssle_common.errors import WorkError
from ssle_common.frames import stamp_of
from ssle_common.rig import save_rig


def nodes_of(run, count):
    deadline_s = time.monotonic() + 30
    while len(children := run.process.children()) < count:
        assert time.monotonic() < deadline_s, run.log()
        time.sleep(0.01)
    return children


def all_ended(processes):
    _, alive = psutil.wait_procs(processes, timeout=3)
    return all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_a_bags_stamps_reach_every_output(bag):
    stamps = {truth["stamp_ns"] for truth in truth_of(bag).values()}
    topics = {"points": PointCloud2, "depth/image_rect": Image, "scope/camera_info": CameraInfo}
    with Run("run", "--source", bag, "--rig", bag / "rig.yaml"), client() as ros:
        for topic, kind in topics.items():
            ros.listen(topic, kind)
        ros.until(lambda: all({stamp_of(m) for m in ros.received[t]} == stamps for t in topics))


def test_a_recording_played_once_loses_not_even_its_first_frame(image_set, tmp_path):
    (tmp_path / "p.yaml").write_text("/ssle/camera: {ros__parameters: {loop: false, rate_hz: 3}}")
    options = ("--source", image_set, "--rig", "reference", "--params", tmp_path / "p.yaml")
    with client() as ros, Run("run", *options):
        ros.status("camera", "the input has ended")
        values = {v.key: v.value for v in ros.status("depth", "no frames arrive").values}
    assert values["frames"] == "4"


def test_a_best_effort_driver_on_its_own_topic_is_tracked_without_a_rig(turning):
    with Run("run", "--source", "topic", "--topic", "flir/image_raw"), client() as ros:
        ros.advertise("/flir/image_raw", ReliabilityPolicy.BEST_EFFORT)
        ros.listen("scope/joint_states", JointState)
        ros.listen("scope/camera_info", CameraInfo)
        joint, info = ros.exchange(turning[0].image, "scope/joint_states", "scope/camera_info")
        assert joint.position[0] == pytest.approx(turning[0].pose.roll_rad, abs=0.001)
        assert info.k[0] == 0 and not ros.node.count_publishers("/ssle/points")


def test_compressed_images_are_tracked_on_the_topic_or_below_it(turning):
    png = array.array("B", cv2.imencode(".png", turning[0].image)[1].tobytes())
    message = CompressedImage(format="mono8; png compressed ", data=png)
    with Run("run", "--source", "topic", "--topic", "cam"), client() as ros:
        ros.listen("scope/image_raw", Image)
        for second, topic in enumerate(("/cam/compressed", "/cam"), 1):
            driver = ros.node.create_publisher(CompressedImage, topic, 1)
            message.header.stamp.sec = second
            raw = ros.until(
                lambda s=second: [
                    m for m in ros.received["scope/image_raw"] if m.header.stamp.sec == s
                ],
                each=partial(driver.publish, message),
            )[0]
            assert raw.encoding == "mono8" and bytes(raw.data) == turning[0].image.tobytes()
            ros.node.destroy_publisher(driver)


def test_the_nodes_run_where_cv_bridge_is_broken(turning, tmp_path, monkeypatch):
    (tmp_path / "cv_bridge.py").write_text("raise AttributeError('_ARRAY_API not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with Run("run", "--source", "topic", "--rig", "reference"), client() as ros:
        ros.advertise()
        ros.listen("range", Range)
        assert ros.exchange(turning[0].image, "range")[0].range > 0.05


@pytest.mark.parametrize("delay_s", [0.0, 0.3, 1.0, 2.5, 6.0])
def test_ctrl_c_at_any_moment_leaves_nothing(delay_s):
    with Run("run") as run:
        nodes = nodes_of(run, 3)
        time.sleep(delay_s)
        os.killpg(run.process.pid, signal.SIGINT)
        assert run.process.wait(10) == 0
        assert not any(node.is_running() for node in nodes)


def test_in_one_process_each_node_keeps_its_parameters_and_its_errors(bag, tmp_path):
    options = ("run", "--source", bag, "--rig", "reference", "--one-process")
    with Run(*options) as run, client() as ros:
        ros.listen("points", PointCloud2)
        ros.until(lambda: ros.received["points"])
        assert len(run.process.children()) == 1
        assert "onnxruntime" in values_of(ros.status("depth", ""))["backend"]
        run.process.send_signal(signal.SIGINT)
        assert run.process.wait(10) == 0
    assert "must be auto" in ssle(*options, "--backend", "gpu", status=2).stderr


def test_the_nodes_end_when_the_command_is_killed():
    with Run("run", "--source", "topic", "--rig", "reference") as run:
        nodes = nodes_of(run, 2)
        time.sleep(0.2)
        run.process.kill()
        assert all_ended(nodes)


def test_a_node_is_restarted_after_a_signal_but_not_after_an_error_or_without_end():
    restarts = Restarts(plan_graph(Request("topic")))
    with pytest.raises(WorkError, match="depth node stopped with status 1"):
        restarts.note("depth", 1)
    for _ in range(MAX_RESTARTS):
        restarts.note("depth", -9)
    with pytest.raises(WorkError, match="stopped by SIGKILL"):
        restarts.note("depth", -9)


def test_no_node_is_restarted_with_another_rig_than_the_others_hold(rig, tmp_path):
    save_rig(rig, path := tmp_path / "rig.yaml")
    (restarts := Restarts(plan_graph(Request("topic", str(path))))).note("depth", -9)
    save_rig(replace(rig, lens=replace(rig.lens, view_angle_deg=30)), path)
    with pytest.raises(WorkError, match=r"rig\.yaml has changed"):
        restarts.note("tracker", -9)


def test_a_node_started_by_hand_refuses_a_misspelt_parameter_and_names_a_foreign_one():
    node = [sys.executable, "-m", "ssle_cli.main", "tracker", "--ros-args", "-p"]
    result = subprocess.run([*node, "rigg:=a.yaml"], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "no parameter rigg; is rig meant?" in result.stderr
    with subprocess.Popen([*node, "wheelbase:=2"], stderr=subprocess.PIPE, text=True) as process:
        warning = next(line for line in process.stderr if "WARN" in line)
        process.terminate()
    assert "unused: wheelbase" in warning


def test_a_bad_parameter_value_is_named(tmp_path):
    (tmp_path / "p.yaml").write_text("/ssle/tracker: {ros__parameters: {mount: arm}}")
    result = ssle("run", "--source", "topic", "--params", tmp_path / "p.yaml", status=2)
    assert "mount must be head or scope" in result.stderr


def test_a_bad_ros_setting_is_named(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "abc")
    assert "ROS_DOMAIN_ID" in ssle("run", "--source", "topic", status=2).stderr


def test_the_users_dds_profile_is_left_alone(monkeypatch):
    for name in DDS_PROFILE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    (profile,) = dds_environment().values()
    assert profile.endswith("config/fastdds.xml")
    monkeypatch.setenv("FASTRTPS_DEFAULT_PROFILES_FILE", "mine.xml")
    assert dds_environment() == {}


def test_the_demo_measures_and_writes_its_files(tmp_path):
    report = ssle("demo", "-o", tmp_path, "--seconds", 2).stdout
    assert 0 < float(re.search(r"Error +([\d.]+) mm", report)[1]) < 1
    assert re.search(r"Rate +[\d.]+ clouds.*\nLatency +[\d.]+ ms", report)
    assert len(read_ply(tmp_path / "cloud.ply")) > 25_000
    assert cv2.imread(str(tmp_path / "demo.png")).std() > 20
    assert len(read_ply(tmp_path / "fused.ply")) > len(read_ply(tmp_path / "cloud.ply"))
