"""Lenses from boards, as a white-light scope sees them."""

import cmath
import io
import math
from pathlib import Path

import cv2
import numpy as np
import pytest
from boards import CHESS, POSES, Optic, board_image, session, shots_of
from drawn import Drawn, errors
from PIL import Image

from ssle_calib_ros.calibration.advice import missing_poses
from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.calibration.calibrate import calibrate_lens
from ssle_calib_ros.calibration.printing import board_page
from ssle_calib_ros.calibration.shots import MAX_SHOTS, Collector
from ssle_calib_ros.raw_camera import raw_camera
from ssle_calib_ros.tracker import Tracker
from ssle_common import geometry
from ssle_common.errors import WorkError
from ssle_common.frames import Frame

THREE_MARKS = (("cusp", 0.0), ("block", 1.9), ("dome", -2.3))


@pytest.fixture(scope="module")
def shots():
    return shots_of(session())


def assert_true_on(optics, scope, optic=Optic(), focal=0.001, center_px=0.3, encoder_rad=None):  # noqa: B008
    """On a new frame of this scope, by the camera matrix that would be published."""
    pose = Tracker(optics).track(scope.image(9), None, encoder_rad).pose
    K = raw_camera(optics.lens, pose).K
    focals = optic.focal * scope.radius * (1 + np.array((1, -1)) * scope.squeeze.real)
    assert K.diagonal()[:2] == pytest.approx(focals, rel=focal)
    principal = scope.center + scope.radius * scope.to_image(optic.principal)
    assert abs(complex(*K[:2, 2]) - principal) < center_px


def test_the_descriptor_holds_on_another_head_at_any_turn_and_zoom(shots):
    lens = (optics := calibrate_lens(shots).optics).lens
    assert lens.division_xi == pytest.approx(-0.3, abs=0.003)
    assert complex(*lens.rotation_center_radii) == pytest.approx(Optic().q, abs=0.0003)
    for angle, radius in ((2.0, 410.0), (4.4, 230.0), (5.9, 520.0)):
        assert_true_on(optics, Drawn((1440, 1200), 730.5 + 590.2j, radius, angle))


def test_the_learnt_cusp_is_placed_more_surely_than_a_triangle_places_it(shots):
    optics = calibrate_lens(shots).optics
    assert optics.lens.notch.height_radii == pytest.approx(0.05, abs=0.006)
    for seed, angle in enumerate((0.3, 2.2, 4.1)):
        scope = Drawn(angle=angle)
        learnt, usual = (Tracker(o).track(scope.image(seed)) for o in (optics, None))
        assert errors(scope, learnt)[1] < 0.03
        assert learnt.notch_confidence > usual.notch_confidence
    assert Tracker(optics).track(Drawn(marks=(("dome", 0),)).image()).notch_angle_rad is None


def test_one_image_is_enough_and_its_stddev_says_how_good(shots):
    lens, whole = calibrate_lens(shots[4:5]).optics.lens, calibrate_lens(shots).optics.lens
    assert lens.rotation_center_radii is None
    assert whole.stddev.focal_length_radii < lens.stddev.focal_length_radii < 0.005
    assert abs(lens.focal_length_radii - 1.7) < 4 * lens.stddev.focal_length_radii


@pytest.mark.parametrize(
    ("model", "coefficients", "asked"),
    [
        ("brown", (-0.32, 0.12, 0.002, -0.003, -0.01), "auto"),
        ("rational", (0.4, 0.05, 0.001, 0.002, 0, 0.75, 0.1, 0), "rational"),
        ("fisheye", (-0.08, 0.02, 0, 0), "fisheye"),
    ],
)
def test_each_of_opencvs_models_is_recovered(model, coefficients, asked):
    optic = Optic(model=model, coefficients=coefficients)
    optics = calibrate_lens(shots_of(session(optic=optic)), asked).optics
    assert optics.lens.distortion.model == model
    assert_true_on(optics, Drawn(angle=4.0), optic, focal=0.002, center_px=0.5)
    field = 0.8 * np.exp(1j * np.arange(7))
    x, y = geometry.field_to_ray(optics.lens, field.real, field.imag)
    assert abs(x + 1j * y - optic.rays(field)).max() * 1.7 * 260 < 1


@pytest.mark.parametrize(
    "board",
    [
        Board(7, 5, 0.0065, "charuco"),
        Board(7, 5, 0.006, "dots"),
        Board(4, 9, 0.0045, "asymmetric-dots"),
    ],
    ids=lambda board: board.pattern,
)
def test_each_pattern_is_recognised_unasked(board):
    collector = Collector(
        Board(board.columns, board.rows, board.square_m).variants(True), False, print
    )
    if board.pattern == "charuco" and not hasattr(cv2, "aruco"):
        pytest.skip("this OpenCV has no aruco module")
    frames = enumerate(session(board=board))
    collector.add_images(Frame(f"{n}.png", lambda image=image: image) for n, (_, image) in frames)
    assert (collector.boards, len(collector.shots)) == ([board], 6)
    assert_true_on(calibrate_lens(collector.shots).optics, Drawn(), focal=0.003, center_px=0.6)


@pytest.mark.parametrize("pattern", ["chessboard", "dots", "asymmetric-dots"])
def test_the_printed_page_is_a4_and_true_to_scale(pattern):
    board = Board(5, 7, 0.0073, pattern)
    page = Image.open(io.BytesIO(board_page(board, Path("board.png"))))
    mm_per_px = 25.4 / page.info["dpi"][0]
    assert np.multiply(page.size, mm_per_px) == pytest.approx((210, 297), abs=0.1)
    small = np.asarray(page.convert("L").reduce(4))
    found = board.detect(small)
    spans = (np.linalg.norm(p - p[0], axis=1) for p in (found.pixels, found.points_m))
    assert 4 * mm_per_px * next(spans) == pytest.approx(1000 * next(spans), abs=0.03)


def test_several_notches_are_learnt_and_any_one_gives_the_angle():
    scope = Drawn(marks=THREE_MARKS)
    optics = calibrate_lens(shots_of(session(scope))).optics
    angles = sorted(math.radians(notch.angle_deg) for notch in optics.lens.notches)
    assert angles == pytest.approx([-2.3, 0, 1.9], abs=0.001)
    for shown in (THREE_MARKS, *((mark,) for mark in THREE_MARKS)):
        turned = scope.but(angle=3.3, marks=shown)
        assert errors(turned, Tracker(optics).track(turned.image()))[1] < 0.05


def test_an_elliptical_stop_is_told_from_pixels_that_are_not_square():
    scope = Drawn(stop=cmath.rect(0.03, 1.0), squeeze=0.045, radius=245)
    optics = calibrate_lens(shots_of(session(scope))).optics
    assert optics.head.pixel_aspect == pytest.approx(0.955 / 1.045, abs=0.0005)
    assert complex(*optics.lens.stop_stretch) == pytest.approx(scope.stop, abs=0.0005)
    for angle in (1.7, 4.6):
        assert_true_on(optics, scope.but(angle=angle), focal=0.002, center_px=0.5)


@pytest.mark.parametrize("squeezed", [True, False])
def test_at_one_angle_the_boards_tell_those_two_apart(squeezed):
    scope = Drawn(angle=0.0, radius=250).but(**{"squeeze" if squeezed else "stop": 0.02})
    head = calibrate_lens(shots_of(session(scope, turns_deg=[0] * 6))).optics.head
    assert head.stretch == pytest.approx(0.02 * squeezed, abs=0.0003)


def test_a_scope_with_no_notch_needs_an_encoder_or_to_be_fixed():
    scope = Drawn(marks=())
    frames = session(scope)
    with pytest.raises(WorkError, match=r"no notch.*--angle-topic.*--fixed"):
        calibrate_lens(shots_of(frames))
    optics = calibrate_lens(shots_of(frames, encoder=lambda s: s.angle - 0.4)).optics
    assert optics.lens.notch is None
    assert_true_on(optics, scope.but(angle=5.0), encoder_rad=4.6)
    assert "no angle came" in Tracker(optics).track(scope.image()).problem

    fixed = calibrate_lens(shots_of(session(scope, turns_deg=[0] * 6)), fixed=True).optics
    assert_true_on(fixed, scope.but(radius=280, center=390 + 305j))


def test_a_turning_scope_cannot_be_declared_fixed(shots):
    with pytest.raises(WorkError, match="has turned"):
        calibrate_lens(shots, fixed=True)


def test_three_centres_give_q_when_the_notch_shows_at_one_angle_only():
    turns_deg, frames, said = (0, 0, 0, 120, 240), [], []
    for turn, pose in zip(turns_deg, POSES, strict=False):
        scope = Drawn(marks=() if turn else Drawn().marks).turned(Optic().q, math.radians(turn))
        frames.append((scope, board_image(scope, Optic(), pose)))
    lens = calibrate_lens(shots_of(frames), say=said.append).optics.lens
    assert complex(*lens.rotation_center_radii) == pytest.approx(Optic().q, abs=0.0005)
    assert said == [f"{n}.png: skipped: no notch found" for n in (3, 4)]


@pytest.mark.parametrize("tilt_deg", [0, 2])
def test_boards_that_face_the_scope_are_refused_with_advice(tilt_deg):
    poses = [(tilt_deg, 0, *pose[2:]) for pose in POSES]
    with pytest.raises(WorkError, match="not determine the focal length: add the board tilted"):
        calibrate_lens(shots_of(session(poses=poses)))


def test_a_bowed_board_is_measured_and_bends_no_result():
    calibration = calibrate_lens(shots_of(session(bow_m=0.0003)))
    assert calibration.solution.bow_m == pytest.approx(0.0003, rel=0.1)
    assert_true_on(calibration.optics, Drawn())


def test_a_copy_of_an_image_counts_once():
    assert len(shots_of(session(poses=POSES[:2]) * 3)) == 2


def test_a_bent_board_is_named_and_left_out():
    frames, said = session(), []
    scope = frames[2][0]
    y, x = np.indices(scope.size[::-1], np.float32)
    bulge = 5 * np.exp(-(abs(scope.field() - 0.3j) ** 2) / 0.05).astype(np.float32)
    frames[2] = (scope, cv2.remap(frames[2][1], x + bulge, y, cv2.INTER_LINEAR))
    assert_true_on(calibrate_lens(shots_of(frames), say=said.append).optics, Drawn())
    assert len(said) == 1 and said[0].startswith("2.png: skipped")


def test_advice_names_what_is_missing_until_nothing_is(shots):
    few = " ".join(missing_poses(calibrate_lens(shots[:1]).solution, turns=True, pairs=True))
    for words in ("other axis", "near the rim", "2 more angles", "stripes at 4 more poses"):
        assert words in few
    assert missing_poses(calibrate_lens(shots).solution, turns=True, pairs=False) == []


def test_a_sequence_gives_one_shot_for_each_pose_and_a_folder_no_more_than_the_limit():
    images = [image for _, image in session()]
    collector = Collector([CHESS], False, print)
    frames = [Frame(f"{n}", lambda n=n: images[n // 3]) for n in range(18)]
    assert sum(collector.add_next(frame, must_be_still=True) for frame in frames) == 6

    collector = Collector([CHESS], False, (said := []).append)
    collector.add_images(
        Frame(f"{n}", lambda n=n: images[max(n - 26, 0)] + np.uint8(n)) for n in range(32)
    )
    assert (len(collector.shots), len(said)) == (MAX_SHOTS, 2)
    assert {"27", "28", "29", "30", "31"} <= {shot.name for shot in collector.shots}
