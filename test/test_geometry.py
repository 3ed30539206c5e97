import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from studies import opencv_gap_px

from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.rectify import Rectifier
from ssle_common import geometry
from ssle_common.geometry import Ellipse, ScopePose
from ssle_common.lens import Lens
from ssle_common.robot.links import fixed_transforms, range_frame, roll_transforms, tip_transform
from ssle_ros.sim.rigs import random_rig

rigs = st.integers(0, 10**6).map(lambda seed: random_rig(np.random.default_rng(seed)))
angles = st.floats(-7, 7)
in_field = st.tuples(st.floats(-0.7, 0.7), st.floats(-0.7, 0.7))


def pose_at(angle_rad, radius_px=450.0):
    return ScopePose(Ellipse((715.3, 544.8), radius_px), angle_rad)


def rotation(transform):
    *axis, w = transform.q_xyzw
    length = np.linalg.norm(axis)
    return cv2.Rodrigues(np.array(axis) * 2 * math.atan2(length, w) / max(length, 1e-30))[0]


def test_the_reference_rig_projects_as_worked_by_hand(rig):
    # d = (0.4, 0) has the ray 0.4 / (1 - 0.25 * 0.16), and the notch points down.
    field = geometry.ray_to_field(rig.lens, 0.4 / 0.96, 0.0)
    expected = (715.3 + 450 * 0.008, 544.8 + 450 * 0.612)
    assert pose_at(math.pi / 2).field_to_pixel(*field) == pytest.approx(expected)
    # The projector's axis leaves (0, 4.5, 0) mm, tilted by 1 degree toward -y.
    on_axis = (0.0, 0.0045 - 0.1 * math.tan(math.radians(1)), 0.1)
    assert geometry.point_to_mask(rig.projector, on_axis) == pytest.approx((0, 0), abs=1e-12)


@given(rigs, in_field, angles, st.floats(0.03, 0.3))
def test_each_projection_has_its_inverse(rig, field, angle, depth_m):
    pose = pose_at(angle)
    assert pose.pixel_to_field(*pose.field_to_pixel(*field)) == pytest.approx(field, abs=1e-9)
    x, y = geometry.field_to_ray(rig.lens, *field)
    assert geometry.ray_to_field(rig.lens, x, y) == pytest.approx(field, abs=1e-9)
    mask = geometry.point_to_mask(rig.projector, (x * depth_m, y * depth_m, depth_m))
    assert geometry.mask_to_ray(rig.projector, mask, depth_m) == pytest.approx((x, y), abs=1e-9)


def test_numpy_and_torch_share_the_projection(rig):
    points = np.random.default_rng(0).uniform(0.02, 0.08, (3, 50))
    from_torch = torch.stack(geometry.point_to_mask(rig.projector, tuple(torch.tensor(points))))
    np.testing.assert_allclose(from_torch, geometry.point_to_mask(rig.projector, tuple(points)))


@given(rigs, angles, angles)
def test_the_principal_point_turns_about_q(rig, start, turn):
    before = pose_at(start)
    after = before.turned(rig.lens.rotation_center_radii, turn)
    q = complex(*before.field_to_pixel(*rig.lens.rotation_center_radii))
    old, new = (complex(*raw_camera(rig.lens, pose).K[:2, 2]) for pose in (before, after))
    assert new - q == pytest.approx((old - q) * np.exp(1j * turn), abs=1e-8)


@given(rigs, angles)
def test_opencv_rectifies_with_our_camera_info(rig, angle):
    pose = pose_at(angle)
    K, D = raw_camera(rig.lens, pose).K, raw_camera(rig.lens, pose).D
    # This is the call behind image_geometry and image_proc, on every 8th pixel.
    coarse = np.diag((1 / 8, 1 / 8, 1)) @ K
    mapped = cv2.initUndistortRectifyMap(K, D, np.eye(3), coarse, (180, 135), cv2.CV_32FC1)
    y, x = 8 * np.indices((135, 180))
    rays = geometry.rotate((x - K[0, 2]) / K[0, 0], (y - K[1, 2]) / K[1, 1], -angle)
    exact = pose.field_to_pixel(*geometry.ray_to_field(rig.lens, *rays))
    assert abs(np.subtract(mapped, exact)).max() < 0.01


MODELS = {
    "division_xi": -0.3,
    "brown": (-0.32, 0.12, 0.002, -0.003, -0.01),
    "rational": (0.4, 0.05, 0.001, 0.002, 0, 0.75, 0.1, 0),
    "fisheye": (-0.08, 0.02, 0, 0),
}


def lens_of(model):
    return Lens(
        focal_length_radii=1.6, principal_point_radii=(0.02, -0.01), **{model: MODELS[model]}
    )


@pytest.mark.parametrize("model", MODELS)
@given(angles, in_field, st.floats(-0.1, 0.1))
def test_every_model_has_its_inverse_and_its_camera_info(model, angle, field, pixel_stretch):
    lens, pose = lens_of(model), ScopePose(Ellipse((715.3, 544.8), 450, pixel_stretch), angle)
    assert geometry.ray_to_field(lens, *geometry.field_to_ray(lens, *field)) == pytest.approx(field)
    camera = raw_camera(lens, pose)
    assert opencv_gap_px(lens, pose, camera.K, camera.distortion_model, camera.D) < 0.01


@pytest.mark.parametrize("model", MODELS)
def test_no_model_folds_the_corners_of_the_rectified_image_into_the_field(model):
    lens = lens_of(model)
    x, y = geometry.Pinhole.covering(lens, 64).lens_rays()
    beyond = np.hypot(x, y) > geometry.field_extent(lens)
    assert np.hypot(*geometry.ray_to_field(lens, x, y))[beyond].min() > 0.99


@given(angles, st.complex_numbers(max_magnitude=0.1), st.floats(-0.15, 0.15))
def test_a_pose_and_its_outline_give_each_other(angle, stop, pixel_stretch):
    pose = ScopePose(Ellipse((715.3, 544.8), 450, pixel_stretch), angle)
    outline, notch = pose.outline(stop), 1 + stop
    x, y = outline.from_pixel(*pose.field_to_pixel(notch.real, notch.imag))
    back = ScopePose.from_outline(outline, math.atan2(y, x), pixel_stretch)
    assert math.hypot(x, y) == pytest.approx(1)
    assert back.field_to_pixel(0.3, 0.5) == pytest.approx(pose.field_to_pixel(0.3, 0.5))


@pytest.mark.parametrize(("angle", "radius_px"), [(-math.pi / 2, 250), (0.7, 450), (3.5, 900)])
def test_a_ray_keeps_its_rectified_pixel_at_any_turn_and_zoom(rig, angle, radius_px):
    pose, rectifier = ScopePose(Ellipse((1000.3, 990.6), radius_px), angle), Rectifier(rig.lens)
    # With the notch up, the lens frame's +x is the scope frame's -y.
    spot_x, spot_y = pose.field_to_pixel(*geometry.ray_to_field(rig.lens, 0.3, 0.2))
    y, x = np.indices((2000, 2000))
    image = 250 * np.exp(-((x - spot_x) ** 2 + (y - spot_y) ** 2) / (0.012 * radius_px) ** 2)
    moments = cv2.moments(rectifier.rectify(image.round().astype(np.uint8), pose))
    found = np.array((moments["m10"], moments["m01"])) / moments["m00"]
    assert found == pytest.approx((rectifier.camera.K @ (0.2, -0.3, 1))[:2], abs=0.03)


@given(angles)
def test_the_raw_image_stays_fixed_to_the_head(rig, roll):
    joint, raw_axes = roll_transforms(roll, head_is_root=True)
    R_head_camera = rotation(joint) @ rotation(tip_transform(rig.lens)) @ rotation(raw_axes)
    np.testing.assert_allclose(R_head_camera, [[0, 0, 1], [-1, 0, 0], [0, -1, 0]], atol=1e-9)
    reverse = roll_transforms(roll, head_is_root=False)[0]
    assert (reverse.parent, reverse.child) == (joint.child, joint.parent)
    np.testing.assert_allclose(rotation(reverse), rotation(joint).T, atol=1e-9)


@given(st.floats(-90, 90), st.floats(-90, 90))
def test_an_angled_scope_looks_away_from_its_notch_and_its_range_looks_with_it(rig, pitch, yaw):
    lens = replace(rig.lens, view_angle_deg=pitch, view_yaw_deg=yaw)
    pitch, yaw = math.radians(pitch), math.radians(yaw)
    axis = (math.cos(pitch) * math.cos(yaw), math.cos(pitch) * math.sin(yaw), -math.sin(pitch))
    assert rotation(tip_transform(lens))[:, 2] == pytest.approx(axis, abs=1e-9)
    R = {"ssle_scope_link": np.eye(3)}
    for link in fixed_transforms(lens):
        R[link.child] = R[link.parent] @ rotation(link)
    assert R[range_frame(lens)][:, 0] == pytest.approx(axis, abs=1e-9)
