"""The UR5, and the files for its description, MoveIt, the vendor's driver and RViz."""

import math
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
import xacro
import yaml
from helpers import ROOT, ssle
from hypothesis import given
from hypothesis import strategies as st
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rides import points_in_base, pose_error, tree_of
from ros_client import Run, client
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import JointState, PointCloud2

from ssle_cli.graph.plan import Request, plan_graph
from ssle_cli.graph.spinnaker import spinnaker_parameters
from ssle_common.frames import stamp_of
from ssle_common.geometry import Pinhole
from ssle_common.robot import ur5
from ssle_common.robot.poses import apply, from_vector, link_of, matrix_of, transform
from ssle_common.robot.urdf import origin_of
from ssle_common.ros import records
from ssle_ros.sim.ride import INSERTION_M, T_TOOL_MOUNT, TROCAR_M

six_angles = st.tuples(*[st.floats(-3, 3)] * 6)


def arm_tree(angles):
    return tree_of(
        {"/tf_static": [records.tf(ur5.fixed_links() + ur5.moving_links(angles))], "/tf": []}
    )


def pose_of(origin):
    xyz, rpy = (np.array(origin.get(name).split(), float) for name in ("xyz", "rpy"))
    return transform(Rotation.from_euler("xyz", rpy), xyz)


@given(six_angles)
def test_base_to_tool0_is_the_pendants_pose_and_the_flange_only_shares_its_origin(angles):
    """The pendant's, by the Denavit-Hartenberg table that Universal Robots publishes."""
    a, d = (0, -0.425, -0.39225, 0, 0, 0), (0.089159, 0, 0, 0.10915, 0.09465, 0.0823)
    T_pendant, tree = np.eye(4), arm_tree(angles)
    for angle, a_m, d_m, twist in zip(angles, a, d, (1, 0, 0, 1, -1, 0), strict=True):
        T_pendant @= from_vector((0, 0, angle), (0, 0, d_m))
        T_pendant @= from_vector((twist * math.pi / 2, 0, 0), (a_m, 0, 0))
    np.testing.assert_allclose(tree.lookup("base", "tool0", 0), T_pendant, atol=1e-9)
    flange_mm, flange_deg = pose_error(tree.lookup("base", "flange", 0), T_pendant)
    assert flange_mm < 1e-6 and flange_deg == pytest.approx(120)


def test_the_links_are_those_of_the_makers_description(shared):
    stated = yaml.safe_load((shared / "real/ur5/default_kinematics.yaml").read_text())["kinematics"]
    for link in ur5.moving_links([0] * 6):
        x, y, z, *rpy = stated[link.child.removesuffix("_link")].values()
        expected = transform(Rotation.from_euler("xyz", rpy), (x, y, z))
        np.testing.assert_allclose(matrix_of(link), expected, atol=1e-8)


@pytest.mark.parametrize("held", ["head", "scope"])
def test_the_macro_ends_at_the_mount_and_wraps_the_shaft_behind_the_lens(tmp_path, held):
    origin = origin_of(link_of("tool0", "", T_TOOL_MOUNT))
    (tmp_path / "r.xacro").write_text(
        f"""<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro"><link name="tool0"/>
        <xacro:include filename="{ROOT}/urdf/scope.urdf.xacro"/><xacro:ssle_scope mount="{held}">
        <origin xyz="{origin["xyz"]}" rpy="{origin["rpy"]}"/></xacro:ssle_scope></robot>"""
    )
    robot = ElementTree.fromstring(xacro.process_file(str(tmp_path / "r.xacro")).toxml())
    assert [link.get("name") for link in robot.iter("link")] == ["tool0", f"ssle_{held}_link"]
    np.testing.assert_allclose(pose_of(robot.find("joint/origin")), T_TOOL_MOUNT, atol=2e-6)
    ends_m = [
        apply(pose_of(shape.find("origin")), np.array((0, 0, side * float(cylinder.get("length")))))
        for shape in robot.iter("collision")
        for cylinder in shape.iter("cylinder")
        for side in (0.5, -0.5)
    ]
    np.testing.assert_allclose(ends_m, np.outer((0, -0.3, -0.3, -0.4), (1, 0, 0)), atol=1e-9)


def test_moveit_gets_every_key_in_its_type_and_no_gaps_between_voxels(rig):
    content = yaml.safe_load((ROOT / "config/sensors_3d.yaml").read_text())
    (name,), voxel_m = content["sensors"], content["octomap_resolution"]
    sensor = content[name]
    assert {key: type(value) for key, value in sensor.items()} == {
        **dict.fromkeys(("sensor_plugin", "point_cloud_topic", "filtered_cloud_topic"), str),
        **dict.fromkeys(("max_range", "padding_offset", "padding_scale", "max_update_rate"), float),
        "point_subsample": int,
    }
    camera, far_m = Pinhole.covering(rig.lens, 256), rig.working_range_m[1]
    assert sensor["point_subsample"] * far_m / camera.focal_px < voxel_m <= 0.002
    assert sensor["max_range"] > far_m * math.hypot(1, 128 / camera.focal_px)


def test_the_vendors_driver_knows_each_setting_that_we_give_it(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "camera: {ros__parameters: {serial: 20435008, binning: 2, roi_width: 800, roi_height: 600}}"
    )
    camera = plan_graph(Request("flir", params=str(tmp_path / "p.yaml"))).nodes["camera"]
    settings = spinnaker_parameters(camera)
    assert (settings["serial_number"], settings["image_width"]) == ("20435008", 400)
    types = {"enum": str, "int": int, "float": float, "bool": bool}
    mapped = yaml.safe_load((ROOT / "config/spinnaker.yaml").read_text())["parameters"]
    assert all(type(settings.pop(entry["name"])) is types[entry["type"]] for entry in mapped)
    assert settings.keys() == {"parameter_file", "serial_number", "frame_id", "adjust_timestamp"}


@pytest.fixture(scope="module")
def riding(tmp_path_factory):
    """Every node, on the simulated UR5."""
    kind = pytest.importorskip("tf2_msgs.msg").TFMessage
    settings = tmp_path_factory.mktemp("riding") / "p.yaml"
    settings.write_text("camera: {ros__parameters: {sim_frames: 8, rate_hz: 8}}")
    with Run("run", "--arm", "--reconstruct", "--params", settings), client() as ros:
        ros.listen("points", PointCloud2)
        ros.listen("/joint_states", JointState)
        ros.listen("/tf", kind, 500)
        ros.listen(
            "/tf_static", kind, QoSProfile(depth=9, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        )
        ros.until(lambda: len(ros.received["points"]) > 12)
        yield ros


def test_the_simulated_arm_pivots_about_its_trocar_and_the_tissue_stands_still(riding):
    tree, clouds = tree_of(riding.received), riding.received["points"][3:11]
    first, *others = (1000 * points_in_base(cloud, tree, stamp_of(cloud)) for cloud in clouds)
    assert max(np.median(cKDTree(first).query(each[::50])[0]) for each in others) < 0.6
    shafts = [tree.lookup("ssle_head_link", "base_link", stamp_of(cloud)) for cloud in clouds]
    trocars_m = np.array([apply(T, np.array(TROCAR_M)) for T in shafts])
    assert abs(trocars_m[:, 1:]).max() < 1e-6 and abs(trocars_m[:, 0] + INSERTION_M).max() < 0.01
    joints = next(m for m in riding.received["/joint_states"] if stamp_of(m) == stamp_of(clouds[0]))
    T_base_tool = arm_tree(joints.position).lookup("base_link", "tool0", 0)
    np.testing.assert_allclose(
        tree.lookup("base_link", "tool0", stamp_of(joints)), T_base_tool, atol=1e-9
    )


@pytest.mark.parametrize("name", ["ssle", "ur5"])
def test_an_rviz_layout_matches_the_running_graph_and_a_scene_of_ten_centimetres(riding, name):
    layout = yaml.safe_load((ROOT / f"config/{name}.rviz").read_text())["Visualization Manager"]
    tree, view = tree_of(riding.received), layout["Views"]["Current"]
    for frame in (layout["Global Options"]["Fixed Frame"], view.get("Target Frame", "base_link")):
        assert tree.connects(frame, riding.received["points"][0].header.frame_id)
    assert view["Distance"] < 0.5 and view["Near Clip Distance"] < 0.005
    displays = [each for each in layout["Displays"] if "Topic" in each]
    for display in displays:
        topic, kind = display["Topic"], display["Class"].split("/")[1]
        if kind == "PointCloud2":
            assert display["Style"] == "Points" or display["Size (m)"] <= 0.002
        if topic["Value"] == "/ssle/points_filtered":  # MoveIt's.
            continue
        (offer,) = riding.until(
            partial(riding.node.get_publishers_info_by_topic, topic["Value"]), 20
        )
        assert offer.topic_type.endswith(f"/{kind}")
        assert (
            offer.qos_profile.reliability == ReliabilityPolicy[topic["Reliability Policy"].upper()]
        )
        latched = offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
        assert latched == (topic.get("Durability Policy") == "Transient Local")
    assert len(displays) >= 6


def test_the_doctor_finds_the_running_chain(riding):
    report = ssle("doctor", "--rig", "reference").stdout
    assert "base_link connects with ssle_head_link, through tool0" in report
    assert "frames come on /ssle/camera/image_raw" in report and "of the lit field" in report
