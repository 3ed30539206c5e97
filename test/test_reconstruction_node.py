"""The reconstruction node, in a real graph, seen from outside."""

import os
import threading

import numpy as np
import pytest
from helpers import read_ply
from nav_msgs.msg import Path
from ros_client import Run, client, to_ros
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger
from sweeps import cloud_score, true_poses
from test_reconstruct import T_BASE_WORLD, T_HEAD_CAMERA, images_of

from ssle_common.frames import stamp_of
from ssle_common.robot.poses import link_of
from ssle_common.ros import messages, records

METRIC, UNSCALED, PATH = (f"endovggt/{name}" for name in ("points", "points_unscaled", "path"))


def call(ros, name):
    service = ros.node.create_client(Trigger, f"/ssle/endovggt/{name}")
    ros.until(service.service_is_ready)
    answer = service.call_async(Trigger.Request())
    ros.until(answer.done)
    return answer.result()


def show(ros, image, topic, each=lambda: None):
    """Send a frame until the cloud on that topic has it as its newest keyframe."""
    stamps = []

    def send():
        each()
        stamps.append(ros.send(image))

    def cloud():
        return [m for m in ros.received[topic] if m.width and stamp_of(m) in stamps]

    return ros.until(cloud, each=send, every_s=1.0)[0]


def test_the_cloud_grows_is_saved_and_reset_and_follows_the_light_and_the_arm(
    predictor, stripe_sweep, white_sweep, tmp_path
):
    (tmp_path / "p.yaml").write_text(f"endovggt: {{ros__parameters: {{save_folder: {tmp_path}}}}}")
    options = ("--source", "topic", "--rig", "reference", "--params", tmp_path / "p.yaml")
    with Run("run", *options, "--reconstruct") as run, client() as ros:
        ros.advertise()
        for topic, kind in ((METRIC, PointCloud2), (UNSCALED, PointCloud2), (PATH, Path)):
            ros.listen(topic, kind)
        assert not call(ros, "save").success
        first, *_, last = (show(ros, image, METRIC) for image in images_of(stripe_sweep)[:4])
        assert last.header.frame_id == "ssle_map" and last.width > 1.1 * first.width
        ros.until(lambda: ros.received[PATH] and len(ros.received[PATH][-1].poses) >= 4)
        (node,) = (child for child in run.process.children() if "endovggt" in child.cmdline())
        assert os.SCHED_IDLE in {os.sched_getscheduler(thread.id) for thread in node.threads()}

        saved = [call(ros, "save").message for _ in range(2)]
        assert saved[0] != saved[1] and len(read_ply(saved[0])) == ros.received[METRIC][-1].width
        assert call(ros, "reset").success
        ros.until(lambda: ros.received[METRIC][-1].width == 0 == len(ros.received[PATH][-1].poses))

        assert not ros.received[UNSCALED]
        show(ros, images_of(white_sweep)[0], UNSCALED)
        ros.status("endovggt", "the scale is unknown", lambda: ros.send(images_of(white_sweep)[0]))
        assert ros.received[METRIC][-1].width == 0

        tf = pytest.importorskip("tf2_msgs.msg")
        arm = ros.node.create_publisher(tf.TFMessage, "/tf", 10)

        def without_the_mount():
            tool = link_of("base_link", "tool0", np.eye(4))
            arm.publish(to_ros(records.tf([tool], ros.next_stamp_ns)))
            ros.send(images_of(white_sweep)[0])

        ros.status("endovggt", "no transform gives ssle_head_link a parent", without_the_mount)
        for image, T in zip(images_of(stripe_sweep)[:3], true_poses(stripe_sweep), strict=False):

            def move(T=T_BASE_WORLD @ T @ T_HEAD_CAMERA.T):
                link = link_of("base_link", "ssle_head_link", T)
                late = to_ros(records.tf([link], ros.next_stamp_ns))
                threading.Timer(0.05, arm.publish, [late]).start()  # After its frame.

            cloud = show(ros, image, METRIC, move)
        points_m = messages.colored_points_from_message(cloud)[0]
        assert cloud.header.frame_id == "base_link" and np.isfinite(points_m).all()
        assert cloud_score(points_m, stripe_sweep, T_target_world=T_BASE_WORLD)[0] < 0.35
        ros.until(lambda: ros.received[UNSCALED][-1].width == 0)

        ros.rewind()
        again = show(ros, image, METRIC, move)
        assert again.header.frame_id == "base_link"
        ros.until(lambda: len(ros.received[PATH][-1].poses) == 1)


def test_without_the_hub_stripes_are_fused_and_white_light_says_why_not(
    turning, white_sweep, tmp_path, monkeypatch
):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    white = images_of(white_sweep)[0]
    with Run("run", "--source", "topic", "--rig", "reference", "--reconstruct"), client() as ros:
        ros.advertise()
        ros.listen(METRIC, PointCloud2)
        ros.status("endovggt", "cannot be fetched from the model hub", lambda: ros.send(white))
        assert show(ros, turning[0].image, METRIC).width > 10_000
