"""`ssle collect`, against a simulated Zivid node and a stage on a serial port."""

import http.server
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from bench_node import STEP_UM, ZaberPort, running_bench
from helpers import ssle
from ros_client import Run
from zaber_motion import DeviceDbSourceType, Library

from ssle_calib_ros.calibration.board import Board
from ssle_common.errors import InputError, WorkError
from ssle_common.files import write_image, write_ply
from ssle_ros.reference.clouds import Cloud, read_cloud
from ssle_ros.reference.sets import read_depth
from ssle_ros.reference.stage import open_stage
from ssle_ros.reference.stereo import calibrate_stereo, load_stereo
from ssle_ros.reference.writer import SetWriter
from ssle_ros.sim.bench import SimulatedBench

BOARD = Board(11, 8, 0.005)


@pytest.fixture(scope="module")
def bench(rig):
    return SimulatedBench(rig, 2)


@pytest.fixture(scope="module")
def boards(bench):
    return [(str(n), *bench.capture_board(BOARD, n)) for n in (0, 2, 3, 4, 5)]


@pytest.fixture(scope="module")
def stereo(boards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    for name, image, cloud in boards:
        write_image(folder / f"{name}.png", image)
        write_ply(folder / f"{name}.ply", 1000 * cloud.points_m, cloud.colors)
    path = folder / "stereo.yaml"
    ssle("collect", "stereo", folder, folder, "--rig", "reference", "--board", "11x8", "-o", path)
    return path


def test_stereo_places_the_zivid_within_a_tenth_of_a_millimetre(rig, bench, stereo):
    T = load_stereo(stereo, rig).T_lens_zivid @ np.linalg.inv(bench.T_lens_zivid)
    points_m = np.array([(x, y, 0.1, 1) for x in (-0.04, 0.04) for y in (-0.04, 0.04)])
    assert abs(points_m @ T.T - points_m).max() < 1e-4


def test_stereo_drops_a_board_that_moved_and_refuses_one_tilt(rig, boards):
    said, (_, image, _), (_, _, other_cloud) = [], *boards[:2]
    stereo = calibrate_stereo([("moved", image, other_cloud), *boards[1:]], rig, BOARD, said.append)
    assert stereo.residual_m < 1e-4 and len(said) == 1 and said[0].startswith("moved")
    with pytest.raises(WorkError, match="differ in tilt"):
        calibrate_stereo(boards[:1] * 3, rig, BOARD, print)


def test_a_run_resumes_after_a_failure_and_its_clouds_import_alike(bench, stereo, tmp_path):
    bench.place_phantom(0)
    folder, calibration = tmp_path / "set", ("--rig", "reference", "--stereo", stereo)
    with running_bench(bench) as (zivid, port):

        def collect(*arguments):
            with Run("collect", *arguments) as run:
                zivid.serve(run.process)
                return run.process.returncode, run.log()

        command = ("run", "-o", folder, *calibration, "--scene", "bowel", "--port", port.path)
        command += ("--step-um", STEP_UM, "--settle-s", 0, "--count", 3, "--positions-mm", 0)
        zivid.fail_at = 2
        status, log = collect(*command, 40)
        assert status == 1 and "camera disconnected" in log, log
        status, log = collect(*command, 40)
        assert status == 0 and "added 2 pairs" in log, log
        assert port.moves_m == pytest.approx([0, 0.02, 0.02, 0.04])
        assert "other positions" in collect(*command, 30)[1]
        assert collect("snap", "-o", tmp_path / "snap")[0] == 0
        assert len(read_cloud(tmp_path / "snap/clouds/0000.ply").points_m) > 100_000

    ssle(
        "collect",
        "import",
        folder / "images",
        folder / "clouds",
        "-o",
        tmp_path / "b",
        *calibration,
    )
    for number in range(3):
        bench.move_to(0.02 * number)
        truth, name = bench.scope.frame(), f"depth/bowel_{number:04d}.png"
        error_m = abs(read_depth(folder / name) - truth.depth_m)[truth.depth_m > 0]
        assert np.isfinite(error_m).mean() > 0.7 and np.nanmean(error_m) < 1e-4
        assert (folder / name).read_bytes() == (tmp_path / "b" / name).read_bytes()

    shutil.copytree(folder / "clouds", mixed := tmp_path / "mixed")
    cloud = read_cloud(mixed / "bowel_0001.ply")
    write_ply(mixed / "bowel_0001.ply", 1000 * cloud.points_m)
    command = ("collect", "import", folder / "images", mixed, "-o", tmp_path / "c", *calibration)
    for _ in range(2):
        assert "bowel_0001.ply is in millimetres" in ssle(*command, status=2).stderr


def test_a_scope_that_has_turned_gives_no_pair(rig, bench, stereo, tmp_path):
    writer = SetWriter(tmp_path, rig, load_stereo(stereo, rig), (said := []).append)
    writer.add("a_0", bench.scope.frame(np.radians(1)).image, bench.capture()[1], True)
    assert "turned by 1.0°" in said[0] and not list(tmp_path.glob("*/*"))
    with pytest.raises(InputError, match="no scene name"):
        writer.plan("../up", [0.0])


def test_a_scene_keeps_its_calibration_and_an_empty_cloud_adds_nothing(
    rig, bench, stereo, tmp_path
):
    calibration, (image, cloud) = load_stereo(stereo, rig), bench.capture()
    writer = SetWriter(tmp_path, rig, calibration, (said := []).append)
    writer.add("a_0", image, cloud, False)
    writer.add("a_1", image, Cloud.of(np.nan * cloud.points_m, cloud.colors), False)
    assert "covers 0%" in said[0] and writer.existing("A_0") and not writer.existing("a_1")
    writer = SetWriter(tmp_path, rig, replace(calibration, position_m=(0, 0, -0.3)), print)
    assert writer.existing("b_0") is None
    with pytest.raises(InputError, match="another stereo calibration"):
        writer.existing("a_1")


def test_a_set_of_another_origin_is_not_added_to(rig, stereo, image_set):
    with pytest.raises(InputError, match="other data"):
        SetWriter(image_set, rig, load_stereo(stereo, rig), print)


def test_the_stage_moves_only_when_homed_and_within_reach():
    with ZaberPort() as port:
        port.homed = False
        for positions_m, home, words in (
            ([0.01], False, "not homed"),
            ([0.051], True, "0 to 50 mm"),
        ):
            with (
                pytest.raises(InputError, match=words),
                open_stage(port.path, positions_m, home, 5e-7),
            ):
                pass
        assert not port.homed
        with open_stage(port.path, [0.01], True, 5e-7) as move_to:
            move_to(0.01)
        assert port.homed and port.moves_m == pytest.approx([0.01])


def test_a_stage_that_cannot_be_identified_asks_for_its_step():
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as refusing:
        threading.Thread(target=refusing.serve_forever, daemon=True).start()
        Library.disable_device_db_store()
        url = f"http://127.0.0.1:{refusing.server_port}"
        Library.set_device_db_source(DeviceDbSourceType.WEB_SERVICE, url)
        with (
            ZaberPort() as port,
            pytest.raises(WorkError, match="--step-um"),
            open_stage(port.path, [], False, None),
        ):
            pass
        refusing.shutdown()
