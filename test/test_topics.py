"""One running graph, fed and read over real DDS."""

import math

import cv2
import numpy as np
import pytest
import torch
from helpers import angle_error_deg, without_notch
from rclpy.qos import DurabilityPolicy, QoSProfile
from ros_client import Run, client, to_ros
from sensor_msgs.msg import CameraInfo, Image, JointState, PointCloud2, Range

from ssle_calib_ros.raw_camera import raw_camera
from ssle_common.decoding import decode_message
from ssle_common.frames import stamp_of
from ssle_common.ros import records
from ssle_ros.sim.scope import SimulatedScope

TOPICS = {
    "scope/camera_info": CameraInfo,
    "scope/image_raw": Image,
    "scope/joint_states": JointState,
    "rectified/image_rect": Image,
    "rectified/camera_info": CameraInfo,
    "depth/image_rect": Image,
    "depth/camera_info": CameraInfo,
    "depth/stddev": Image,
    "depth/preview": Image,
    "points": PointCloud2,
    "range": Range,
}


@pytest.fixture(scope="module")
def ros():
    with Run("run", "--source", "topic", "--rig", "reference") as run, client() as outside:
        outside.advertise()
        for topic, kind in TOPICS.items():
            outside.listen(topic, kind)
        yield outside
        assert run.process.poll() is None


def floats(message, *shape):
    return np.frombuffer(message.data, "<f4").reshape(message.height, message.width, *shape)


def test_every_topic_answers_under_the_frames_stamp(ros, rig, turning):
    frame = turning[-1]
    out = dict(zip(TOPICS, ros.exchange(frame.image, *TOPICS), strict=True))
    raw_info, info, cloud = out["scope/camera_info"], out["depth/camera_info"], out["points"]
    assert raw_info.k == pytest.approx(raw_camera(rig.lens, frame.pose).K.ravel(), abs=0.3)
    assert (raw_info.distortion_model, len(raw_info.d), raw_info.width) == (
        "rational_polynomial",
        8,
        1440,
    )
    assert raw_info.header == out["scope/image_raw"].header
    assert raw_info.header.frame_id == "ssle_camera_optical_frame"
    assert (
        angle_error_deg(
            out["scope/joint_states"].position[0], frame.pose.notch_angle_rad + math.pi / 2
        )
        < 0.05
    )

    depth_m, points_m = floats(out["depth/image_rect"]), floats(cloud, 3)
    assert out["depth/image_rect"].encoding == "32FC1"
    assert np.nanmean(abs(depth_m - frame.rectified_depth_m)) < 0.0006
    assert out["range"].range == pytest.approx(np.nanmin(depth_m))
    assert cloud.header == info.header and cloud.header.frame_id == "ssle_scope_optical_frame"
    assert [(f.name, f.offset) for f in cloud.fields] == [("x", 0), ("y", 4), ("z", 8)]
    assert not cloud.is_dense and not any(info.d)
    # What depth_image_proc would compute from the depth image and P.
    P, (v, u) = info.p.reshape(3, 4), np.indices(depth_m.shape)
    expected = np.dstack(((u - P[0, 2]) / P[0, 0], (v - P[1, 2]) / P[1, 1], np.ones(u.shape)))
    np.testing.assert_allclose(points_m, expected * depth_m[..., None], atol=1e-7)


def test_tf_turns_the_scopes_frame_into_the_raw_images(ros, turning):
    message_type = pytest.importorskip("tf2_msgs.msg").TFMessage
    ros.listen("/tf", message_type)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.listen("/tf_static", message_type, latched)
    stamps = []
    ros.until(
        lambda: ros.received["/tf"] and ros.received["/tf_static"],
        each=lambda: stamps.append(ros.send(turning[0].image)),
    )
    joint, raw_axes = ros.received["/tf"][-1].transforms
    chain = [joint, *ros.received["/tf_static"][0].transforms, raw_axes]
    links = ["head_link", "scope_link", "scope_optical_frame", "camera_optical_frame"]
    assert [t.header.frame_id for t in chain] == [f"ssle_{name}" for name in links[:-1]]
    assert [t.child_frame_id for t in chain] == [f"ssle_{name}" for name in links[1:]]
    assert stamp_of(joint) in stamps
    # The notch is up in the scope's frame, so the raw image's axes are turned back by the roll.
    q = raw_axes.transform.rotation
    assert (
        angle_error_deg(-math.pi / 2 - 2 * math.atan2(q.z, q.w), turning[0].pose.notch_angle_rad)
        < 0.05
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda frame: frame.image * 0, "no scope boundary"),
        (
            lambda frame: np.random.default_rng(0).poisson(5, (1080, 1440)).astype(np.uint8),
            "no scope boundary",
        ),
        (without_notch, "no notch"),
        (lambda frame: cv2.resize(frame.image, (1448, 1080)), "out of round"),
        (lambda frame: frame.image[:2, :2], "2x2 cannot be tracked"),
    ],
    ids=["black", "covered", "lost notch", "stretched", "tiny"],
)
def test_a_bad_frame_gives_no_depth_says_why_and_stops_nothing(ros, turning, spoil, cause):
    bad = spoil(turning[0])
    cloud, nearest, info = ros.exchange(bad, "points", "range", "scope/camera_info")
    assert np.isnan(floats(cloud, 3)).all() and math.isnan(nearest.range) and info.k[0] == 0
    assert ros.status("tracker", cause, each=lambda: ros.send(bad)).level != b"\0"
    (cloud,) = ros.exchange(turning[0].image, "points")
    assert np.isfinite(floats(cloud, 3)).mean() > 0.4


def test_a_malformed_message_is_reported_and_reads_as_blind(ros, turning):
    stamps = []
    ros.status(
        "tracker",
        "unusable frame",
        each=lambda: stamps.append(ros.send(turning[0].image, height=5000)),
    )
    answers = ros.until(lambda: [m for m in ros.received["range"] if stamp_of(m) in stamps])
    assert math.isnan(answers[0].range)


def test_a_binned_frame_gives_the_same_surface_and_is_reported(ros, turning):
    image = turning[0].image
    half = cv2.resize(image, (720, 540), interpolation=cv2.INTER_AREA)
    ros.exchange(image, "points")
    ros.status("tracker", "size changed to 720x540", each=lambda: ros.send(half))
    (depth,) = ros.exchange(half, "depth/image_rect")
    assert np.nanmean(abs(floats(depth) - turning[0].rectified_depth_m)) < 0.0006


def test_a_cropped_frame_gives_the_same_surface(ros, turning):
    (depth,) = ros.exchange(turning[0].image[8:-12, 120:-80].copy(), "depth/image_rect")
    assert np.nanmean(abs(floats(depth) - turning[0].rectified_depth_m)) < 0.0006


def test_too_near_reads_as_minus_infinity_but_the_cloud_holds_none(ros, rig):
    image = SimulatedScope(rig, 1, (720, 540), (0.028, 0.045)).frame().image
    depth, cloud, nearest = ros.exchange(image, "depth/image_rect", "points", "range")
    assert nearest.range == -math.inf and (floats(depth) == -math.inf).mean() > 0.3
    assert np.isnan(floats(cloud, 3)).all()
    ros.status("depth", "nearer than 55 mm", each=lambda: ros.send(image))


@pytest.mark.parametrize("level", [4, 60, 255])
def test_the_range_is_never_that_of_what_lies_behind_something_featureless(ros, turning, level):
    frame = turning[0]
    center, radius_px = np.int32(frame.pose.boundary.center_px), frame.pose.boundary.radius_px
    hidden = cv2.circle(frame.image.copy(), center, round(0.35 * radius_px), level, -1)
    cloud, nearest = ros.exchange(hidden, "points", "range")
    assert np.isfinite(floats(cloud, 3)).mean() > 0.2 and not nearest.range > 0


@pytest.mark.parametrize(("seed", "near_m"), [(102, 0.015), (109, 0.031), (114, 0.045)])
def test_a_near_organ_before_a_far_wall_reads_as_minus_infinity(ros, rig, seed, near_m):
    scope, (y, x) = SimulatedScope(rig, seed, (720, 540)), np.mgrid[-1:1:256j, -1:1:256j]
    scope.scene.relief[0, 1] = math.log(near_m)
    scope.scene.relief[0, 2] = torch.tensor(1 - 3 * np.hypot(x - 0.2, y))
    assert ros.exchange(scope.frame().image, "range")[0].range == -math.inf


def test_a_drivers_camera_info_changes_nothing_whatever_its_stamps(ros, turning):
    driver = ros.node.create_publisher(CameraInfo, "/ssle/camera/camera_info", 1)
    driver.publish(CameraInfo(height=1080, width=1440, k=[9.0] * 9))
    (info,) = ros.exchange(turning[0].image, "scope/camera_info")
    assert info.k[0] > 500 and not driver.get_subscription_count()


def test_stock_tools_read_our_clouds(ros, turning):
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    (cloud,) = ros.exchange(turning[0].image, "points")
    points_m = point_cloud2.read_points_numpy(cloud, reshape_organized_cloud=False)
    np.testing.assert_array_equal(points_m.reshape(256, 256, 3), floats(cloud, 3))
    fused = to_ros(records.colored_cloud(np.eye(3), np.uint8([[1, 2, 3]] * 3), records.header(0)))
    assert point_cloud2.read_points(fused)["rgb"].view("<u4").tolist() == [0x010203] * 3


def test_stock_tools_read_our_images(ros, turning):
    bridge = pytest.importorskip("cv_bridge", exc_type=ImportError).CvBridge()
    topics = ("depth/image_rect", "depth/preview", "rectified/image_rect", "scope/image_raw")
    depth, preview, rectified, raw = ros.exchange(turning[0].image, *topics)
    np.testing.assert_array_equal(bridge.imgmsg_to_cv2(depth), floats(depth))
    np.testing.assert_array_equal(bridge.imgmsg_to_cv2(raw, "mono8"), turning[0].image)
    for message in (preview, rectified):
        np.testing.assert_array_equal(
            bridge.imgmsg_to_cv2(message, "rgb8"), decode_message(message, True)
        )
    deep = np.uint16([[1, 256, 65535]])
    np.testing.assert_array_equal(
        bridge.imgmsg_to_cv2(to_ros(records.image(deep, records.header(0)))), deep
    )


def test_a_burst_ends_on_the_newest_frame_and_counts_the_rest(ros, turning):
    def counts():
        values = {v.key: v.value for v in ros.status("depth", "no frames arrive").values}
        return np.array((int(values["frames"]), int(values["dropped"])))

    small = cv2.resize(turning[0].image, (480, 360), interpolation=cv2.INTER_AREA)
    ros.exchange(small, "points")
    before = counts()
    stamps = [ros.send(small) for _ in range(200)]
    ros.until(lambda: stamp_of(ros.received["points"][-1]) == stamps[-1])
    frames, _ = counts() - before
    tracker = {v.key: v.value for v in ros.status("tracker", "no frames arrive").values}
    assert frames < 200 and int(tracker["dropped"]) > 0
