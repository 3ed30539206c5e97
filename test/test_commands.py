import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import ROOT, cloud_errors_mm, json_lines, read_ply, ssle, truth_of

from ssle_common import extras
from ssle_common.errors import WorkError
from ssle_common.rig import load_rig


@pytest.mark.parametrize("kind", ["image_set", "bag"])
def test_track_prints_each_frame(request, kind):
    folder = request.getfixturevalue(kind)
    rows, truths = json_lines(ssle("track", folder, "--json")), truth_of(folder)
    for row, (name, truth) in zip(rows, truths.items(), strict=True):
        assert row["name"].removesuffix(".png") == name
        assert row["stamp_ns"] == truth.get("stamp_ns")
        for key in ("center", "radius", "notch_angle_deg"):
            assert row[key] == pytest.approx(truth[key], abs=0.2)


@pytest.mark.parametrize("kind", ["image_set", "bag"])
def test_depth_writes_clouds_in_the_raw_images_frame(request, kind, tmp_path):
    folder = request.getfixturevalue(kind)
    ssle("depth", folder, "-o", tmp_path, "--rig", folder / "rig.yaml")
    for name in truth_of(folder):
        points_m = read_ply(tmp_path / f"{name}.ply")
        assert len(points_m) > 25_000 and cloud_errors_mm(points_m, folder, name).mean() < 0.6
        depth_m = cv2.imread(str(tmp_path / f"{name}_depth.tiff"), cv2.IMREAD_UNCHANGED)
        np.testing.assert_array_equal(depth_m[np.isfinite(depth_m)], points_m[:, 2])
        assert cv2.imread(str(tmp_path / f"{name}_preview.png")).shape == (256, 256, 3)


def test_an_empty_frame_is_a_result_and_an_unreadable_one_stops_no_other(image_set, tmp_path):
    (tmp_path / "a.png").write_bytes((image_set / "images/000000.png").read_bytes()[:3000])
    cv2.imwrite(str(tmp_path / "b.png"), np.zeros((300, 400), np.uint8))
    shutil.copy(image_set / "images/000000.png", tmp_path / "c.png")
    lines = ssle(
        "depth", tmp_path, "-o", tmp_path / "out", "--rig", "reference", status=2
    ).stderr.splitlines()
    assert "a.png: not a readable image" in lines[-2]
    assert "b.png: no points: no scope boundary" in lines[-1]
    assert len(read_ply(tmp_path / "out/b.ply")) == 0 < len(read_ply(tmp_path / "out/c.ply"))
    assert json_lines(ssle("track", tmp_path / "b.png", "--json"))[0]["center"] is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("track {tmp}/missing.png", "missing.png: No such file"),
        ("track {tmp}/empty", "no images and no rosbag"),
        ("track {tmp}/notes.txt", "not a readable image, video or rosbag"),
        ("track {tmp}/zero.png", "not a readable image"),
        ("depth {set} -o {tmp}/out", "--rig"),
        ("depth {set} -o {tmp}/out --rig {tmp}/missing.yaml", "missing.yaml: No such file"),
        ("depth {set} -o {tmp}/notes.txt --rig reference", "cannot create"),
        ("depth {set}/images -o {set}/images --rig reference", "choose another folder"),
        ("depth {tmp}/twins -o {tmp}/out --rig reference", "would share a.ply"),
        ("run --source {tmp}/missing --rig reference", "missing: No such file"),
        ("run --source {tmp}/zero.png --rig reference", "not a readable image"),
        ("run --source topic --topic 1/2", "not a ROS topic name"),
        ("run --source topic --params {tmp}/params.yaml", "thread is not a parameter"),
        ("run --topic /flir/image_raw", "use --source topic"),
        ("simulate -o {tmp}/out#1 --bag sqlite3", "cannot hold #"),
        ("simulate -o {set}", "not an empty folder"),
        ("simulate -o {tmp}/out --size 10x10", "--size"),
        ("calibrate {set} --board 11 --square-mm 5", "like 11x8"),
        ("calibrate {set} --board 11x8 --square-mm 0.005", "millimetres"),
        ("calibrate {set} --board 11x8 --square-mm 5 -o {tmp}/notes.txt", "end in .yaml"),
        ("calibrate {set} --board 11x8 --square-mm 5 --angle-topic /a", "not a rosbag"),
        ("calibrate --board 11x8 --square-mm 5", "either INPUT"),
        ("calibrate --board 11x8 --square-mm 90 --print {tmp}/out.pdf", "larger than"),
        ("calibrate {set} --board 11x8 --square-mm 5 --view-angle-deg 0.524", "radians"),
        ("lens batch {tmp}/rig.yaml {tmp}/empty/../rig.yaml", "two"),
        ("mask design --baseline-mm 4.5 --range-mm 55 150 --focal-mm 5 -o {tmp}/d.svg", "folder"),
        ("lens list --folder {tmp}/empty", "holds no lenses"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(image_set, tmp_path, command, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "twins").mkdir()
    (tmp_path / "d.svg").mkdir()
    shutil.copy(image_set / "rig.yaml", tmp_path)
    for name in ("zero.png", "twins/a.png", "twins/a.jpg"):
        (tmp_path / name).touch()
    (tmp_path / "notes.txt").write_text("A line of plain text.\n" * 500)
    (tmp_path / "params.yaml").write_text("/ssle/depth: {ros__parameters: {thread: 2}}")
    words = (word.format(tmp=tmp_path, set=image_set) for word in command.split())
    (line,) = ssle(*words, status=2).stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("options", [[], ["--bag", "sqlite3"]])
def test_a_simulated_set_measures_with_its_own_rig_file(rig, tmp_path, options):
    folder = tmp_path / "set"
    ssle("simulate", "-o", folder, "--frames", 2, "--rig", "random", "--size", "720x540", *options)
    own = load_rig(folder / "rig.yaml")
    far_mm = 1000 * own.working_range_m[1]
    assert own != rig
    ssle("depth", folder, "-o", tmp_path / "out", "--rig", folder / "rig.yaml")
    for name in ("000000", "000001"):
        errors_mm = cloud_errors_mm(read_ply(tmp_path / f"out/{name}.ply"), folder, name)
        assert len(errors_mm) > 10_000 and np.median(errors_mm) < 0.01 * far_mm


def test_bench_times_every_stage(image_set):
    (row,) = json_lines(ssle("bench", image_set, "--rig", "reference", "--repeats", 3, "--json"))
    assert {"track", "rectify", "depth", "cloud", "whole frame"} < row["stages"].keys()
    assert all(0 < stage["p50_ms"] <= stage["p99_ms"] for stage in row["stages"].values())


def test_bench_times_the_graph_from_outside(bag):
    (row,) = json_lines(
        ssle("bench", bag, "--rig", "reference", "--only", "graph", "--repeats", 3, "--json")
    )
    assert len(row["stages"]) == 4
    for stage in row["stages"].values():
        assert 0 < stage["p50_ms"] <= stage["p99_ms"] and stage["rate_hz"] > 0 < stage["memory_mb"]


def test_an_installed_wheel_finds_its_model_and_loads_neither_torch_nor_ros(bag, tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "out", "build", "*.egg-info"))
    install = ["install", "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed"]
    subprocess.run([sys.executable, "-m", "pip", *install, "--prefix", prefix, source], check=True)
    program = f"""
import json, sys
sys.path.insert(0, {str(next(prefix.rglob("ssle_common")).parent)!r})
from ssle_cli.app import app
from ssle_common.resources import resource
app(["depth", {str(bag)!r}, "-o", "out", "--rig", "reference"], standalone_mode=False)
app(["reconstruct", {str(bag)!r}, "-o", "a.ply", "--rig", "reference"], standalone_mode=False)
print(json.dumps([str(resource("models/depth.onnx")), *({{"torch", "rclpy"}} & set(sys.modules))]))
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    (model,) = json.loads(output)
    assert model.startswith(str(prefix)) and len(read_ply(tmp_path / "a.ply")) > 25_000
    assert len(read_ply(tmp_path / "out/000000.ply")) > 25_000


def test_depth_replaces_its_own_results_but_no_recorded_cloud(image_set, tmp_path):
    command = ("depth", image_set / "images/000000.png", "--rig", "reference", "-o", tmp_path)
    (cloud := tmp_path / "000000.ply").write_text("a Zivid's")
    assert "no earlier result" in ssle(*command, status=2).stderr
    cloud.rename(other := tmp_path / "other.ply")
    ssle(*command)
    assert "1 other clouds" in ssle(*command).stderr and other.read_text() == "a Zivid's"


def test_a_name_in_another_encoding_is_printed(image_set, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8:strict")
    shutil.copy(image_set / "images/000000.png", tmp_path / "caf\udce9.png")
    assert "notch at" in ssle("track", tmp_path).stdout


def test_all_missing_extras_are_named_at_once(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name in ("rclpy", "torch") else 1)
    extras.need("view")
    with pytest.raises(WorkError, match=r"needs rclpy and torch: .*'\.\[ros,sim\]'"):
        extras.need("ros", "sim", "view")
