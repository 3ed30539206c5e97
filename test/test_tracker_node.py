"""The tracker alone on a white-light scope, over real DDS."""

import contextlib
import dataclasses
import math

import numpy as np
from drawn import Drawn
from ros_client import Run, client, to_ros
from sensor_msgs.msg import CameraInfo, JointState, PointCloud2
from studies import mounted, opencv_gap_px

from ssle_common.geometry import Ellipse, ScopePose
from ssle_common.rig import Optics, save_rig
from ssle_common.ros import records

SCOPE, Q = Drawn(marks=(("triangle", 0.0),)), -0.02 + 0.015j


@contextlib.contextmanager
def running(*options):
    with Run("run", "--source", "topic", *options) as run, client() as ros:
        ros.advertise()
        ros.listen("scope/camera_info", CameraInfo)
        ros.listen("points", PointCloud2)
        yield ros
        assert run.process.poll() is None


def lens_file(rig, folder, **changes):
    optics = Optics(format_version=1, lens=dataclasses.replace(rig.lens, **changes))
    save_rig(optics, folder / "lens.yaml")
    return optics.lens, folder / "lens.yaml"


def test_opencv_rectifies_with_the_published_info_over_a_full_turn(rig, tmp_path):
    lens, path = lens_file(
        rig, tmp_path, division_xi=None, brown=(-0.3, 0.12, 0.002, -0.003, -0.01)
    )
    with running("--rig", path) as ros:
        for degrees in range(0, 360, 30):
            scope = SCOPE.turned(Q, math.radians(degrees))
            (info,) = ros.exchange(scope.image(scene=np.float32(150)), "scope/camera_info")
            pose = ScopePose(
                Ellipse((scope.center.real, scope.center.imag), scope.radius), scope.angle
            )
            K = info.k.reshape(3, 3)
            assert opencv_gap_px(lens, pose, K, info.distortion_model, info.d, scope.size) < 0.05
        status = ros.status("tracker", "OK", each=lambda: ros.send(scope.image()))
        assert {v.key: v.value for v in status.values}["lens"] == "fits"


def test_a_wrong_lens_stops_the_info_and_the_depth_and_is_named(turning):
    frames = list(mounted(turning[0], 0.02j, 0, np.random.default_rng(0)))
    with running("--rig", "reference") as ros:
        answers = [ros.exchange(image, "scope/camera_info", "points") for image in frames]
        for (info, cloud), measures in ((answers[0], True), (answers[-1], False)):
            assert (info.k[0] > 0) == measures
            assert np.isfinite(np.frombuffer(cloud.data, "<f4")).any() == measures
        status = ros.status("tracker", "wrong lens", each=lambda: ros.send(frames[-1]))
        assert {v.key: v.value for v in status.values}["lens"] == "wrong lens"


def test_a_joint_state_turns_the_calibration_of_a_scope_with_no_notch(rig, tmp_path):
    lens, path = lens_file(rig, tmp_path, notch=None)
    (params := tmp_path / "params.yaml").write_text(
        "/ssle/tracker: {ros__parameters: {angle_topic: /roll}}"
    )
    scope = SCOPE.but(marks=())
    image = scope.image()
    with running("--rig", path, "--params", params) as ros:
        ros.status("tracker", "no JointState arrives", each=lambda: ros.send(image))
        encoder, infos = (
            ros.node.create_publisher(JointState, "/roll", 10),
            ros.received["scope/camera_info"],
        )

        def send():
            # The image's stamp lies half way between two samples.
            for ms, turn in ((-10, -0.1), (10, 0.1)):
                stamp = ros.next_stamp_ns + ms * 10**6
                encoder.publish(
                    to_ros(records.joints({"scope": scope.angle + math.pi / 2 + turn}, stamp))
                )
            ros.send(image)

        ros.until(lambda: infos and infos[-1].k[0], each=send)
        principal = scope.center + scope.radius * scope.to_image(
            complex(*lens.principal_point_radii)
        )
        assert abs(complex(*infos[-1].k[[2, 5]]) - principal) < 0.1
