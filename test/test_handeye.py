"""Hand-eye calibration: on made-up stations, on rendered bags, and live."""

import itertools
import math
import time
from dataclasses import replace

import numpy as np
import pytest
import yaml
from helpers import ROOT, ssle
from rides import messages_of, mount_error, pose_error, tree_of, write_ride
from ros_client import Run, client, to_ros

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.handeye.calibrate import calibrate_mount
from ssle_calib_ros.handeye.stations import Station
from ssle_common.errors import InputError, WorkError
from ssle_common.names import MOUNT_LINKS
from ssle_common.rig import load_rig
from ssle_common.robot.arm import T_mount_scope
from ssle_common.robot.handeye_file import load_mount, mount_yaml
from ssle_common.robot.links import tip_transform
from ssle_common.robot.poses import from_vector, link_of, matrix_of, rescaled
from ssle_common.ros import records
from ssle_common.sources import open_source

BOARD = Board(11, 8, 0.005)
OPTIONS = ("--board", "11x8", "--square-mm", 5)
T_TOOL_MOUNT = from_vector((0.4, -1.4, 0.2), (0.02, -0.05, 0.35))


def stations(lens, held, seed=0, count=24, tilt=(0.3, 0.3, 0.3), turn=1.2, board=BOARD):
    """About a board, numbered from any corner, by an arm that errs by 0.05 mm."""
    rng, T_base_board = np.random.default_rng(seed), from_vector((3, 0.1, 0), (0.5, 0.1, 0))
    corners = 4 if board.rows == board.columns else 2
    for _ in range(count):
        roll = 2.5 + rng.uniform(-turn, turn)
        T_scope_board = from_vector(rng.uniform(-1, 1, 3) * tilt, rng.normal((0, 0, 0.1), 0.01))
        T_tool_board = T_TOOL_MOUNT @ T_mount_scope(MOUNT_LINKS[held], lens, roll) @ T_scope_board
        T_base_tool = T_base_board @ np.linalg.inv(T_tool_board)
        slip = from_vector(rng.normal(0, 5e-5, 3), rng.normal(0, 3e-5, 3))
        numbering = from_vector((0, 0, math.tau * rng.integers(corners) / corners))
        yield Station(T_base_tool @ slip, roll, T_scope_board @ numbering)


def calibrated(lens, given, held=None, board=BOARD):
    return calibrate_mount(list(given), board, lens, held)


@pytest.mark.parametrize("held", ["head", "scope"])
@pytest.mark.parametrize(("angle", "board"), [(0, BOARD), (30, Board(7, 7, 0.005))])
def test_the_mount_and_the_part_that_the_arm_holds_are_found(rig, held, angle, board):
    lens = replace(rig.lens, view_angle_deg=angle)
    fit = calibrated(lens, stations(lens, held, angle, board=board), board=board)
    error_mm, error_deg = pose_error(fit.model.T_tool_mount, T_TOOL_MOUNT)
    assert fit.model.mount_link == MOUNT_LINKS[held] and fit.model.lens == lens
    assert error_mm < min(0.15, 3000 * fit.stddev_m) and error_deg < 0.05
    assert 0.03 < 1000 * fit.residual_m < 0.1


@pytest.mark.parametrize("angle", [0.7, 29.0])
def test_a_lens_beside_the_shaft_is_measured_even_if_the_rig_file_has_no_view_angle(rig, angle):
    true = replace(rig.lens, view_angle_deg=angle, view_yaw_deg=1.0, shaft_offset_m=(0.002, -0.001))
    model = calibrated(rig.lens, stations(true, "head")).model
    for roll in (1.5, 3.5):
        T, T_true = (
            mount @ T_mount_scope(model.mount_link, lens, roll)
            for mount, lens in ((model.T_tool_mount, model.lens), (T_TOOL_MOUNT, true))
        )
        assert np.less(pose_error(T, T_true), (0.15, 0.1)).all()


def test_a_few_bad_poses_are_left_out(rig):
    given = list(stations(rig.lens, "head"))
    for n in (3, 11, 12):
        given[n] = replace(given[n], T_base_tool=from_vector((0, 0, 0.01)) @ given[n].T_base_tool)
    fit = calibrated(rig.lens, given)
    assert len(fit.stations) == 21 and pose_error(fit.model.T_tool_mount, T_TOOL_MOUNT)[0] < 0.15


@pytest.mark.parametrize(
    ("motion", "held", "cause"),
    [
        ({"count": 5}, None, "5 poses, and 8 are needed"),
        ({"tilt": (0, 0, 0)}, None, "hardly turned, which leaves"),
        ({"tilt": (0, 0, 1)}, None, "one axis only"),
        ({"turn": 0.05}, None, "which of the two the arm holds"),
        ({}, "head", "holds the scope, not the head"),
    ],
)
def test_a_motion_that_cannot_tell_is_refused(rig, motion, held, cause):
    with pytest.raises(WorkError, match=cause):
        calibrated(rig.lens, stations(rig.lens, "scope", **motion), held)


def test_a_board_that_was_printed_small_or_has_moved_is_refused(rig):
    given = list(stations(rig.lens, "scope"))
    seen_larger = [replace(s, T_scope_board=rescaled(s.T_scope_board, 1 / 0.97)) for s in given]
    with pytest.raises(WorkError, match=r"squares measure 4\.8[45]"):
        calibrated(rig.lens, seen_larger)
    bump = from_vector((0, 0, 0), (0.005, 0, 0))
    moved = [replace(s, T_base_tool=bump @ s.T_base_tool) for s in given[12:]]
    with pytest.raises(WorkError, match="board seems to move"):
        calibrated(rig.lens, given[:12] + moved)


def test_a_file_of_easy_handeye2_for_the_optical_frame_is_read(rig, tmp_path, monkeypatch):
    lens = replace(rig.lens, view_angle_deg=30)
    optical = link_of(
        "tool0", "ssle_scope_optical_frame", T_TOOL_MOUNT @ matrix_of(tip_transform(lens))
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    (folder := tmp_path / ".ros2/easy_handeye2/calibrations").mkdir(parents=True)
    (folder / "mine.calib").write_bytes(mount_yaml(optical, "mine", "base_link"))
    mount = load_mount("mine", lens)
    assert mount.child == "ssle_scope_link"
    np.testing.assert_allclose(matrix_of(mount), T_TOOL_MOUNT, atol=1e-12)


def test_the_first_format_of_the_file_opens():
    mount = load_mount(ROOT / "test/data/handeye_v1.calib", None)
    assert (mount.parent, mount.child, mount.position_m) == (
        "tool0",
        "ssle_head_link",
        (1e-5, 0, 0.4),
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("eye_in_hand", "eye_on_base", "eye_in_hand"),
        ("ssle_head_link", "camera", "tracking_base_frame must be"),
        ("z: 0.4", "z: 400", "give it in metres"),
        ("w: 0.8", "w: 0", "length 1"),
        ("w: 0.8", "W: 0.8", "rotation.w"),
        ("z: 0.4", "z: .nan", "finite"),
    ],
)
def test_a_slip_in_the_file_is_named(tmp_path, old, new, cause):
    (tmp_path / "h.calib").write_text(
        (ROOT / "test/data/handeye_v1.calib").read_text().replace(old, new)
    )
    with pytest.raises(InputError, match=cause):
        load_mount(tmp_path / "h.calib", None)


@pytest.fixture(scope="module")
def board_bag(rig, tmp_path_factory):
    """From a 30° scope."""
    angled = replace(rig, lens=replace(rig.lens, view_angle_deg=30))
    return write_ride(tmp_path_factory.mktemp("board"), angled, "head", 20, 20, 1, BOARD)


def test_a_bag_gives_a_file_that_fits_it_and_a_rig_file_with_the_tip(board_bag, tmp_path):
    output = tmp_path / "mine.calib"
    report = ssle("handeye", board_bag, "--rig", "reference", *OPTIONS, "-o", output).stdout
    assert "the arm holds the head" in report and float(report.split()[1]) < 0.1
    assert np.less(mount_error(output, board_bag), (0.3, 0.2)).all()
    assert load_rig(tmp_path / "mine_rig.yaml").lens.view_angle_deg == pytest.approx(30, abs=0.1)

    content = yaml.safe_load(output.read_text())
    check = ("handeye", board_bag, "--rig", tmp_path / "mine_rig.yaml", *OPTIONS, "--check", output)
    assert float(ssle(*check).stdout.split()[1]) < 0.1
    content["transform"]["translation"]["z"] += 0.003
    output.write_text(yaml.safe_dump(content))
    assert "checked calibration is 3.0" in ssle(*check, status=1).stderr


def test_a_bag_without_the_arm_or_the_board_says_so(bag, arm_bag):
    assert (
        "no transform names"
        in ssle("handeye", bag, "--rig", "reference", *OPTIONS, status=2).stderr
    )
    assert (
        "no whole board"
        in ssle("handeye", arm_bag, "--rig", "reference", *OPTIONS, status=1).stderr
    )


def test_live_it_waits_for_each_pose_and_ends_by_itself(board_bag, tmp_path):
    """The arm pauses at each frame of the bag, and its pose comes 5 ms after the image."""
    tf = pytest.importorskip("tf2_msgs.msg")
    frames, tree = list(open_source(board_bag).frames()), tree_of(messages_of(board_bag))
    pauses = itertools.cycle(frame for frame in frames for _ in range(4))
    options = ("--rig", board_bag / "rig.yaml", *OPTIONS, "-o", tmp_path / "live.calib")
    with Run("handeye", "topic", *options) as run, client() as ros:
        ros.advertise()
        arm = ros.node.create_publisher(tf.TFMessage, "/tf", 10)

        def show():
            stamp_ns = ros.send((frame := next(pauses)).load())
            time.sleep(0.005)
            tool = link_of("base_link", "tool0", tree.lookup("base_link", "tool0", frame.stamp_ns))
            arm.publish(to_ros(records.tf([tool], stamp_ns)))

        ros.until(lambda: run.process.poll() is not None, 120, show, every_s=0.05)
        assert run.process.returncode == 0 and "that is enough" in run.log(), run.log()
    assert np.less(mount_error(tmp_path / "live.calib", board_bag), (0.3, 0.2)).all()
