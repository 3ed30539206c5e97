"""`ssle calibrate`, from each kind of input to the files that it writes."""

import itertools
import math
import shutil
import signal

import cv2
import numpy as np
import pytest
import studies
import yaml
from boards import POSES, Optic, save, session
from drawn import Drawn
from helpers import json_lines, ssle, write_bag
from ros_client import Run, client

from ssle_common import geometry
from ssle_common.rig import Rig, load_optics, load_rig, save_rig

BOARD = ("--board", "9x6", "--square-mm", 5)
PAIRS_BOARD = ("--board", "11x8", "--square-mm", 4)


@pytest.fixture(scope="module")
def frames():
    return session()


@pytest.fixture(scope="module")
def calibrated(tmp_path_factory):
    """A random rig's pairs, its true and its calibrated file, and their scores."""
    folder = tmp_path_factory.mktemp("calibrated")
    return folder, studies.calibrated_depth(3, folder, frames=8, size="1200x900")


def stripe_gap(path, true_path):
    """The most that two rigs differ, in periods, on which stripe lights a point."""
    rig, true = load_rig(path), load_rig(true_path)
    x, y, z = np.array([*itertools.product((-0.3, 0.3), (-0.3, 0.3), true.working_range_m)]).T
    waves = [
        np.sin(
            math.tau
            * geometry.stripe_coordinate(
                r, geometry.point_to_mask(r.projector, (x * z, y * z, z))[1]
            )
        )
        for r in (rig, true)
    ]
    return abs(waves[0] - waves[1]).max() / math.tau


def test_it_writes_three_files_and_names_each_image_that_it_skips(frames, tmp_path):
    folder = save(frames, tmp_path / "boards")
    cv2.imwrite(str(folder / "tissue.png"), Drawn().image())
    (folder / "broken.PNG").write_text("not an image")
    result = ssle("calibrate", folder, *BOARD, "-o", path := tmp_path / "new/scope.yaml")
    assert "tissue.png: skipped: no board" in result.stderr
    assert "broken.PNG: skipped: not a readable image" in result.stderr
    assert "focal length" in result.stdout and not isinstance(load_optics(path), Rig)
    assert cv2.imread(str(tmp_path / "new/scope_report.png")).std() > 10

    info, scope = (
        yaml.safe_load((tmp_path / "new/scope_camera_info.yaml").read_text()),
        frames[0][0],
    )
    principal = scope.center + scope.radius * scope.to_image(Optic().principal)
    focal_px = Optic().focal * scope.radius
    expected = (focal_px, 0, principal.real, 0, focal_px, principal.imag, 0, 0, 1)
    assert info["camera_matrix"] == {"rows": 3, "cols": 3, "data": pytest.approx(expected, abs=0.4)}
    assert (info["image_width"], info["distortion_model"]) == (800, "rational_polynomial")
    row = json_lines(ssle("track", folder / "0.png", "--rig", path, "--json"))[0]
    assert row["principal_point"] == pytest.approx((principal.real, principal.imag), abs=0.4)
    assert "no projector" in ssle("depth", folder, "--rig", path, "-o", tmp_path, status=2).stderr


def test_a_failure_leaves_the_rig_file_and_a_success_keeps_a_copy(rig, frames, tmp_path):
    (out := tmp_path / "out").mkdir()
    save_rig(rig, path := out / "rig.yaml")
    flat = save(session(poses=[(0, 0, *pose[2:]) for pose in POSES[:3]]), tmp_path / "flat")
    assert "add the board tilted" in ssle("calibrate", flat, *BOARD, "-o", path, status=1).stderr
    refusal = ssle("calibrate", flat, "--board", "10x7", "--square-mm", 5, "-o", path, status=1)
    assert "give --board 9x6" in refusal.stderr
    assert list(out.iterdir()) == [path] and load_optics(path) == rig
    ssle("calibrate", save(frames, tmp_path / "good"), *BOARD, "-o", path)
    assert load_optics(out / "rig.yaml.1") == rig != load_optics(path)


def test_the_projector_of_a_random_rig_gives_depth_as_its_true_file_does(calibrated):
    folder, ((error_mm, coverage), (true_error_mm, true_coverage)) = calibrated
    assert error_mm < min(0.8, true_error_mm + 0.15)
    # This rig's stripes cross its notch, which costs whole frames with either file.
    assert coverage > max(0.65, true_coverage - 0.02)
    rig, true = (load_rig(folder / name) for name in ("rig.yaml", "true.yaml"))
    assert rig.projector.position_m == pytest.approx(true.projector.position_m, abs=0.0001)
    assert rig.mask.period == pytest.approx(true.mask.period, rel=0.002)
    assert rig.projector.lit_radius == pytest.approx(true.projector.lit_radius, rel=0.02)


def test_a_pair_whose_board_moved_is_named_and_left_out(calibrated, tmp_path):
    folder = shutil.copytree(calibrated[0] / "boards/images", tmp_path / "pairs")
    shutil.copy(folder / "001_stripes.png", folder / "000_stripes.png")
    (folder / "002_stripes.png").rename(folder / "002_Stripes.PNG")
    result = ssle("calibrate", folder, *PAIRS_BOARD, "-o", tmp_path / "rig.yaml")
    assert "000_board.png: its stripes are skipped" in result.stderr
    assert stripe_gap(tmp_path / "rig.yaml", calibrated[0] / "true.yaml") < 0.01


@pytest.mark.parametrize(
    ("kept", "lamp", "cause"), [(1, False, "add stripes"), (9, True, "projector on")]
)
def test_too_few_stripes_fail_the_whole_calibration(calibrated, tmp_path, kept, lamp, cause):
    folder = shutil.copytree(calibrated[0] / "boards/images", tmp_path / "pairs")
    for n, path in enumerate(sorted(folder.glob("*_stripes.png"))):
        path.unlink()
        if n < kept:
            shutil.copy(
                calibrated[0] / f"boards/images/{n:03d}_{'board' if lamp else 'stripes'}.png", path
            )
    output = tmp_path / "rig.yaml"
    assert cause in ssle("calibrate", folder, *PAIRS_BOARD, "-o", output, status=1).stderr
    assert not output.exists()


def test_in_a_bag_stripes_pair_with_the_board_before_them(calibrated, tmp_path):
    paths = sorted((calibrated[0] / "boards/images").iterdir())
    write_bag(tmp_path / "bag", [cv2.imread(str(path), 0) for path in paths for _ in range(2)])
    output = tmp_path / "rig.yaml"
    ssle(
        "calibrate",
        tmp_path / "bag",
        *PAIRS_BOARD,
        "--projector",
        "--range-mm",
        70,
        120,
        "-o",
        output,
    )
    assert stripe_gap(output, calibrated[0] / "true.yaml") < 0.01
    assert load_rig(output).working_range_m == (0.07, 0.12)


def test_a_bags_encoder_calibrates_and_tracks_a_scope_with_no_notch(tmp_path):
    scopes, images = zip(*session(Drawn(marks=())), strict=True)
    write_bag(bag := tmp_path / "bag", images, [scope.angle for scope in scopes])
    ssle("calibrate", bag, *BOARD, "--angle-topic", "roll", "-o", path := tmp_path / "rig.yaml")
    rows = json_lines(ssle("track", bag, "--rig", path, "--angle-topic", "/roll", "--json"))
    for scope, row in zip(scopes, rows, strict=True):
        principal = scope.center + scope.radius * scope.to_image(Optic().principal)
        assert abs(complex(*row["principal_point"]) - principal) < 0.4
    assert "no JointState" in ssle("track", bag, "--angle-topic", "/other", status=2).stderr


@pytest.mark.parametrize("shown", [6, 2], ids=["until enough", "until Ctrl-C"])
def test_live_it_says_what_is_missing_and_keeps_the_frames(frames, tmp_path, shown):
    path = tmp_path / "rig.yaml"
    with Run("calibrate", "topic", "--topic", "/cam", *BOARD, "-o", path) as run, client() as ros:
        ros.advertise("/cam")
        for n, (_, image) in enumerate(frames[:shown], 1):
            ros.until(lambda n=n: f"poses: {n};" in run.log(), each=lambda i=image: ros.send(i))
        if shown < 6:
            run.process.send_signal(signal.SIGINT)
        assert run.process.wait(60) == 0
        assert "poses: 1; add the board tilted about its other axis" in run.log()
        assert ("that is enough" in run.log()) == (shown == 6)
    assert load_optics(path).lens.focal_length_radii == pytest.approx(1.7, rel=0.003)
    assert len(list((tmp_path / "rig_frames").iterdir())) == shown


def test_a_board_is_printed_as_a_pdf(tmp_path):
    ssle("calibrate", *BOARD, "--print", tmp_path / "board.pdf")
    assert b"/MediaBox [ 0 0 595." in (tmp_path / "board.pdf").read_bytes()
