"""Bags with an arm: the bag of results, and playing one through the nodes."""

import signal

import numpy as np
import pytest
import yaml
from helpers import ssle, truth_of
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import deserialize_message
from rides import bag_of, messages_of, points_in_base, tree_of
from ros_client import Run, client
from rosbags.rosbag2 import Reader
from rosgraph_msgs.msg import Clock
from scipy.spatial import cKDTree
from sensor_msgs.msg import JointState, PointCloud2
from sweeps import true_surface_mm

from ssle_common.bags.writer import bag_writer
from ssle_common.frames import stamp_of
from ssle_common.ros import records
from ssle_common.ros.messages import ros_type

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@pytest.fixture(scope="module")
def surface(arm_bag):
    """The true tissue in base_link, in millimetres."""
    return cKDTree(true_surface_mm(arm_bag, np.eye(4))[0][::2], balanced_tree=False)


@pytest.fixture(scope="module")
def late_bag(arm_bag, tmp_path_factory):
    """As if the recorder had missed /tf_static."""
    folder, bag = tmp_path_factory.mktemp("late"), bag_of(arm_bag)
    with bag_writer(folder, "mcap") as write:
        for each in bag.read({topic for topic, _ in bag.counts} - {"/tf_static"}):
            write(each.topic, each.time_ns, each.message)
    return folder


def miss_mm(cloud, tree, surface):
    return surface.query(1000 * points_in_base(cloud, tree, stamp_of(cloud))[::50])[0].mean()


def stamps_of(folder):
    return [truth["stamp_ns"] for truth in truth_of(folder).values()]


def test_the_results_hold_every_frame_in_the_base_and_are_the_same_each_time(
    arm_bag, late_bag, surface, tmp_path
):
    options = ("--rig", "reference", "--bag", "mcap", "--handeye", arm_bag / "handeye.calib")
    for folder in ("a", "b"):
        ssle("depth", late_bag, *options, "-o", tmp_path / folder / "out")
    first, second = ((tmp_path / folder / "out/out.mcap").read_bytes() for folder in "ab")
    assert first == second
    results = messages_of(tmp_path / "a/out")
    for topic in ("points", "range", "depth/image_rect", "depth/camera_info", "scope/joint_states"):
        assert [stamp_of(message) for message in results[f"/ssle/{topic}"]] == stamps_of(arm_bag)
    tree = tree_of(results)
    assert not tree.contested
    assert max(miss_mm(cloud, tree, surface) for cloud in results["/ssle/points"]) < 0.5
    assert (
        "not an empty folder" in ssle("depth", late_bag, *options, "-o", late_bag, status=2).stderr
    )


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_ros_itself_reads_the_results_of_images(image_set, tmp_path, storage):
    pytest.importorskip("tf2_msgs")
    ssle("depth", image_set, "--rig", "reference", "--bag", storage, "-o", tmp_path)
    with Reader(tmp_path) as reader:
        read = [
            deserialize_message(bytes(raw), ros_type(c.msgtype)) for c, _, raw in reader.messages()
        ]
    clouds = [message for message in read if isinstance(message, PointCloud2)]
    assert len({stamp_of(cloud) for cloud in clouds}) == 4
    assert all(np.nanmean(np.frombuffer(cloud.data, "<f4")[2::3]) > 0.05 for cloud in clouds)
    metadata = yaml.safe_load((tmp_path / "metadata.yaml").read_text())
    topics = metadata["rosbag2_bagfile_information"]["topics_with_message_count"]
    (static,) = (t["topic_metadata"] for t in topics if t["topic_metadata"]["name"] == "/tf_static")
    assert yaml.safe_load(static["offered_qos_profiles"])[0]["durability"] == 1


def test_a_replay_seeks_loops_keeps_the_bags_time_and_supplies_the_fixed_links(
    arm_bag, late_bag, surface, tmp_path
):
    kind, stamps_ns = pytest.importorskip("tf2_msgs.msg").TFMessage, stamps_of(arm_bag)
    settings = "/**: {ros__parameters: {use_sim_time: true, start_s: 0.9, speed: 2}}"
    (tmp_path / "p.yaml").write_text(settings)
    options = ("--arm", "--handeye", arm_bag / "handeye.calib", "--params", tmp_path / "p.yaml")
    with client() as ros, Run("run", "--source", late_bag, "--rig", "reference", *options):
        for topic, what in (
            ("points", PointCloud2),
            ("/clock", Clock),
            ("/joint_states", JointState),
        ):
            ros.listen(topic, what)
        ros.listen("/tf", kind, 500)
        ros.listen("/tf_static", kind, LATCHED)
        clouds = ros.received["points"]
        ros.until(lambda: [stamp_of(cloud) for cloud in clouds].count(stamps_ns[-1]) >= 2)
        assert {stamp_of(cloud) for cloud in clouds} == {*stamps_ns[4:]}
        assert {m.clock.sec * 10**9 + m.clock.nanosec for m in ros.received["/clock"]} == {
            *stamps_ns[4:]
        }
        assert len(ros.received["/joint_states"][0].name) == 6
        tree = tree_of(ros.received)
        assert max(miss_mm(cloud, tree, surface) for cloud in clouds[-4:-1]) < 0.5

        assert "ends before start_s" in ros.set("camera", start_s=60).reason
        assert ros.set("camera", start_s=0).successful
        ros.until(lambda: stamps_ns[0] in map(stamp_of, clouds))
        report = ros.status("depth", "")
        assert stamps_ns[0] <= stamp_of(ros.received["/diagnostics"][-1]) <= stamps_ns[-1], report


def test_a_played_arm_does_not_mix_with_a_real_one(arm_bag):
    with client() as ros:
        ros.node.create_publisher(JointState, "/joint_states", 1)
        result = ssle("run", "--source", arm_bag, "--arm", status=2)
        assert "another node publishes /joint_states" in result.stderr


def test_ctrl_c_leaves_a_bag_that_opens(tmp_path):
    image = records.image(np.zeros((4, 4), np.uint8), records.header(5))
    with pytest.raises(SystemExit, match="130"), bag_writer(tmp_path, "mcap") as write:
        write("camera/image_raw", 5, image)
        signal.raise_signal(signal.SIGINT)
        write("camera/image_raw", 6, image)
    assert len(messages_of(tmp_path)["/ssle/camera/image_raw"]) == 1


def test_a_hand_eye_file_for_a_link_that_the_bag_lacks_is_refused(arm_bag, tmp_path):
    (typo := tmp_path / "h.calib").write_text(
        (arm_bag / "handeye.calib").read_text().replace("tool0", "tool_0")
    )
    given = ("--rig", "reference", "--handeye", typo)
    for command in (
        ("depth", arm_bag, "--bag", "mcap", "-o", tmp_path / "out"),
        ("run", "--source", arm_bag, "--arm"),
    ):
        assert "has no tool_0" in ssle(*command, *given, status=2).stderr
