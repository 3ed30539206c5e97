import dataclasses
import math

import cv2
import drawn
import numpy as np
import pytest
from helpers import angle_error_deg, rim_error_px, without_notch
from hypothesis import given
from hypothesis import strategies as st

from ssle_calib_ros.tracker import Tracker
from ssle_ros.sim.rigs import random_rig
from ssle_ros.sim.scope import SimulatedScope

CENTER, RADIUS = (402.3, 297.6), 260.4


def white_light(notches_rad=(), size=(800, 600), center=CENTER, radius=RADIUS, black=4, seed=0):
    """An ordinary endoscope's frame with cusp notches, drawn without the simulator."""
    marks = tuple(("cusp", angle) for angle in notches_rad)
    return drawn.Drawn(size, complex(*center), radius, 0.0, marks, black=black).image(seed)


def test_a_turning_scope_is_followed_and_a_jump_costs_no_frame(rig, turning):
    tracker = Tracker(rig)
    for frame in turning:
        pose, true = tracker.track(frame.image).pose, frame.pose
        assert rim_error_px(pose.boundary, true.boundary.center_px, true.boundary.radius_px) < 0.2
        assert angle_error_deg(pose.notch_angle_rad, true.notch_angle_rad) < 0.05


@pytest.mark.parametrize("seed", range(4))
def test_other_rigs_are_found_with_no_prior(seed):
    rig = random_rig(np.random.default_rng(seed))
    frame = SimulatedScope(rig, seed, (720, 540)).frame()
    track, true = Tracker(rig).track(frame.image), frame.pose
    assert rim_error_px(track.boundary, true.boundary.center_px, true.boundary.radius_px) < 0.3
    assert angle_error_deg(track.notch_angle_rad, true.notch_angle_rad) < 0.05


@pytest.mark.parametrize("shift_px", [3, 8, 20, 35, 70])
def test_a_shifted_frame_is_not_taken_for_the_lit_disc(turning, shift_px):
    tracker, true = Tracker(), turning[0].pose.boundary
    tracker.track(turning[0].image)
    track = tracker.track(np.roll(turning[0].image, shift_px, 1))
    assert rim_error_px(track.boundary, np.add(true.center_px, (shift_px, 0)), true.radius_px) < 0.2


@pytest.mark.parametrize("angle_rad", [0.0, 0.9, 2.5, 4.0, 6.27])
def test_a_cusp_is_a_notch_too(angle_rad):
    track = Tracker().track(white_light([angle_rad]))
    assert rim_error_px(track.boundary, CENTER, RADIUS) < 0.2
    assert angle_error_deg(track.notch_angle_rad, angle_rad) < 0.2


@pytest.mark.parametrize("trouble", drawn.TROUBLES)
def test_the_rim_is_found_through(trouble):
    for seed in range(4):
        scope, image = drawn.troubled(trouble, seed)
        track = Tracker().track(image)
        rim_px, notch_deg = drawn.errors(scope, track)
        # One arc of 60 degrees fixes its centre about 15 times less well than its own position.
        assert rim_px < (1.5 if trouble == "a sixth in view" else 0.6) and track.confidence > 0.4
        assert notch_deg < 0.2 if scope.marks else track.notch_angle_rad is None


@pytest.mark.parametrize(
    ("size", "radius", "blur"),
    [((1440, 1200), 230, 0.7), ((720, 576), 230, 3.3), ((3840, 2160), 990, 6)],
)
def test_a_sharp_or_soft_rim_is_found_at_any_scale(size, radius, blur):
    scope = drawn.Drawn(size, complex(*size) / 2 + 3.3, radius, blur=blur)
    assert drawn.errors(scope, Tracker().track(scope.image()))[0] < 0.3


@pytest.mark.parametrize("radius_px", [5, 8, 11])
def test_a_glint_on_the_rim_is_no_notch(radius_px):
    image = drawn.Drawn(marks=(), center=400 + 300j, radius=220).image(scene=np.float32(140))
    cv2.circle(image, (620, 300), radius_px, 255, -1, cv2.LINE_AA)
    assert Tracker().track(image).notch_angle_rad is None


@pytest.mark.parametrize("seed", [25, 147, 241, 364])
def test_a_stripe_across_the_notch_gives_the_right_angle_or_no_pose(seed):
    rig = random_rig(np.random.default_rng(50000 + seed))
    wider = dataclasses.replace(rig.projector, lit_radius=1.07 * rig.projector.lit_radius)
    frame = SimulatedScope(dataclasses.replace(rig, projector=wider), seed).frame()
    pose = Tracker(rig).track(frame.image).pose
    assert pose is None or angle_error_deg(pose.notch_angle_rad, frame.pose.notch_angle_rad) < 0.1


def test_a_digit_on_the_rim_is_no_notch():
    scope, image = drawn.troubled("overlays", 21)
    assert (drawn.errors(scope, Tracker().track(image))[1] or 0) < 0.2


def test_a_cropped_rim_is_found_past_a_raised_black_level_and_a_logo():
    image = white_light(size=(960, 540), center=(470.2, 262.7), radius=430.5, black=25)
    cv2.putText(image, "HD", (5, 520), cv2.FONT_HERSHEY_SIMPLEX, 1.2, 255, 3)
    track = Tracker().track(image)
    assert rim_error_px(track.boundary, (470.2, 262.7), 430.5) < 0.5
    assert track.notch_angle_rad is None


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((480, 640), np.uint8),
        np.full((480, 640), 255, np.uint8),
        np.random.default_rng(0).poisson(4, (480, 640)).astype(np.uint8),
        np.random.default_rng(0).integers(0, 256, (480, 640), np.uint8),
        white_light(radius=2000),
        np.pad(white_light(radius=2000), ((0, 0), (150, 150))),
        np.maximum(white_light(radius=2000, seed=3) // 2, white_light(radius=150, seed=4)),
        np.zeros((2, 2), np.uint8),
    ],
    ids=["black", "white", "dark noise", "noise", "borderless", "bars", "round organ", "tiny"],
)
def test_no_boundary_is_invented(image):
    track = Tracker().track(image)
    assert (track.boundary, track.pose) == (None, None)
    assert track.problem


def test_a_lost_notch_gives_no_pose_even_right_after_a_lock(turning):
    tracker = Tracker()
    assert tracker.track(turning[0].image).pose
    track = tracker.track(without_notch(turning[1]))
    assert track.boundary and track.pose is None and "no notch" in track.problem


def test_two_marks_are_no_notch():
    assert Tracker().track(white_light([1.0, 1.0 + math.pi])).notch_angle_rad is None


@pytest.mark.parametrize("size", [(1448, 1080), (1280, 720), (200, 150)])
def test_a_squeezed_or_tiny_frame_gives_no_pose(rig, turning, size):
    image = cv2.resize(turning[0].image, size, interpolation=cv2.INTER_AREA)
    assert Tracker(rig).track(image).pose is None


@given(st.integers(0, 10**6))
def test_any_drawing_is_answered_without_an_error(seed):
    rng = np.random.default_rng(seed)
    image = np.full(rng.integers(64, 500, 2), rng.integers(30), np.uint8)
    for _ in range(rng.integers(1, 6)):
        center, radius = rng.integers(0, 400, 2).tolist(), int(rng.integers(1, 300))
        cv2.circle(image, center, radius, int(rng.integers(256)), int(rng.choice((-1, -1, 2))))
    track = Tracker().track(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.1, 4)))
    assert (track.pose is None) == bool(track.problem)
    assert (
        track.boundary is None
        or np.isfinite((*track.boundary.center_px, track.boundary.radius_px)).all()
    )


def test_a_rim_of_two_grey_levels_is_preferred_to_the_lit_disc():
    y, x = np.indices((600, 800))
    field = np.hypot(x - CENTER[0], y - CENTER[1]) < RADIUS
    disc = np.hypot(x - CENTER[0] - 8, y - CENTER[1]) < RADIUS - 30
    levels = cv2.GaussianBlur(11.3 + 1.8 * field + 60.0 * disc * (x // 10 % 2), (0, 0), 1.2)
    image = (levels + np.random.default_rng(0).normal(0, 0.5, x.shape)).round().astype(np.uint8)
    assert rim_error_px(Tracker().track(image).boundary, CENTER, RADIUS) < 0.5
