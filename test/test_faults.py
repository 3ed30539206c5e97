"""What a lab does to the running graph. `SSLE_TEST_KILLS` repeats the kills; `-s` shows times."""

import fcntl
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from helpers import SSLE, ssle, write_images
from ros_client import Run, client
from sensor_msgs.msg import PointCloud2

from ssle_common.frames import stamp_of
from ssle_common.resources import resource
from ssle_common.ros.health import Health, Level
from ssle_common.ros.messages import colored_points_from_message
from ssle_common.ros.process import free_dead_segments

KILLS = int(os.environ.get("SSLE_TEST_KILLS", 1))
STALLED_READER = """
import rclpy
from sensor_msgs.msg import PointCloud2
rclpy.init()
node = rclpy.create_node("reader")
node.create_subscription(PointCloud2, "/ssle/points", lambda _: print(flush=True), 10)
rclpy.spin(node)
"""


def depth_of(cloud):
    return np.frombuffer(cloud.data, "<f4").reshape(256, 256, 3)[..., 2]


@pytest.fixture(scope="module")
def small(turning):
    return cv2.resize(turning[0].image, (720, 540), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="class")
def playing(small, tmp_path_factory):
    """One image, under a new stamp each time."""
    cv2.imwrite(str(image := tmp_path_factory.mktemp("one") / "a.bmp"), small)
    with Run("run", "--source", image, "--rig", "reference") as run, client() as ros:
        ros.listen("points", PointCloud2)
        ros.until(lambda: ros.received["points"])
        yield run, ros


def node_of(run, name):
    (node,) = (child for child in run.process.children() if name in child.cmdline())
    return node


def large_segments(node):
    """Fast DDS holds a lock beside the shared memory that it writes to."""
    files = (os.path.realpath(link) for link in Path(f"/proc/{node.pid}/fd").iterdir())
    segments = (Path(file.removesuffix("_el")) for file in files if file.endswith("_el"))
    return [segment for segment in segments if segment.stat().st_size > 2**24]


def await_clouds(ros, count, since_ns):
    ros.until(lambda: sum(stamp_of(cloud) > since_ns for cloud in ros.received["points"]) >= count)


class TestAPlayingGraph:
    @pytest.mark.parametrize("name", ["camera", "tracker", "depth"])
    def test_a_killed_node_starts_again_and_no_cloud_is_wrong_or_repeated(
        self, playing, turning, name
    ):
        run, ros = playing
        for _ in range(KILLS):
            ros.received["points"].clear()
            (segment,) = large_segments(node := node_of(run, name))
            node.kill()
            await_clouds(ros, 1, killed_ns := time.time_ns())
            print(f"{name}: clouds after {(time.time_ns() - killed_ns) / 1e9:.2f} s")
            await_clouds(ros, 26, killed_ns)
            assert not segment.exists()
            assert (np.diff([stamp_of(cloud) for cloud in ros.received["points"]]) > 0).all()
            for cloud in ros.received["points"]:
                assert np.nanmean(abs(depth_of(cloud) - turning[0].rectified_depth_m)) < 0.0006
        assert f"the {name} node stopped by SIGKILL, and starts again" in run.log()

    def test_a_frozen_camera_is_reported_and_nothing_is_republished(self, playing):
        run, ros = playing
        await_clouds(ros, 10, time.time_ns())
        (camera := node_of(run, "camera")).suspend()
        frozen_ns = time.time_ns()
        try:
            assert ros.status("depth", "no frames arrive").level == b"\2"
            print(f"reported after {(time.time_ns() - frozen_ns) / 1e9:.2f} s")
            ros.received["points"].clear()
            ros.status("depth", "no frames arrive")
            assert not ros.received["points"]
        finally:
            camera.resume()
        await_clouds(ros, 5, frozen_ns)

    def test_a_stalled_subscriber_holds_up_no_other(self, playing):
        _, ros = playing
        with subprocess.Popen(
            [sys.executable, "-c", STALLED_READER], stdout=subprocess.PIPE
        ) as reader:
            try:
                reader.stdout.readline()
                reader.send_signal(signal.SIGSTOP)
                ros.received["points"].clear()
                await_clouds(ros, 100, stopped_ns := time.time_ns())
                print(f"100 clouds in {(time.time_ns() - stopped_ns) / 1e9:.2f} s")
            finally:
                reader.kill()


def test_the_fused_cloud_returns_after_its_node_is_killed(small, turning, tmp_path):
    cv2.imwrite(str(image := tmp_path / "a.bmp"), small)
    options = ("--source", image, "--rig", "reference", "--reconstruct")
    true_m = np.nanpercentile(turning[0].rectified_depth_m, (0, 100))
    with Run("run", *options) as run, client() as ros:
        ros.listen("endovggt/points", PointCloud2)
        clouds = ros.received["endovggt/points"]
        ros.until(lambda: clouds)
        for _ in range(KILLS):
            node_of(run, "endovggt").kill()
            killed_ns = time.time_ns()
            ros.until(lambda since_ns=killed_ns: stamp_of(clouds[-1]) > since_ns)
            print(f"endovggt: a cloud after {(time.time_ns() - killed_ns) / 1e9:.2f} s")
            depth_m = colored_points_from_message(clouds[-1])[0][:, 2]
            assert len(depth_m) > 10_000
            assert true_m[0] - 0.002 < depth_m.min() < depth_m.max() < true_m[1] + 0.002


def test_a_killed_nodes_shared_memory_is_freed_and_a_live_ones_is_not(tmp_path):
    for name, size in (("dead", 67 * 2**20), ("live", 67 * 2**20), ("foreign", 2**19)):
        (tmp_path / f"fastdds_{name}_el").touch()
        with (tmp_path / f"fastdds_{name}").open("wb") as segment:
            segment.truncate(size)
    with (tmp_path / "fastdds_live_el").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        free_dead_segments(tmp_path)
    assert {path.name.split("_")[1] for path in tmp_path.iterdir()} == {"live", "foreign"}


def test_time_that_goes_back_and_a_new_size_give_each_frame_its_own_depth(turning, small):
    with Run("run", "--source", "topic", "--rig", "reference"), client() as ros:
        ros.advertise()
        ros.listen("points", PointCloud2)
        for image, frame in ((turning[3].image, turning[3]), (small, turning[0])) * 2:
            (cloud,) = ros.exchange(image, "points")
            assert np.nanmean(abs(depth_of(cloud) - frame.rectified_depth_m)) < 0.0006
            ros.received["points"].clear()
            ros.rewind(200)


def test_a_stall_is_noticed_once_and_a_slow_stream_is_none(monkeypatch):
    now_s = 0.0
    monkeypatch.setattr("ssle_common.ros.health.time", SimpleNamespace(monotonic=lambda: now_s))
    for gap_s, expected in ((0.04, [False, True, False]), (1.0, [False] * 3)):
        health, noticed = Health(), []
        for _ in range(5):
            now_s += gap_s
            health.record(0.01)
        for step_s in (0.5, 0.2, 0.2):
            now_s += step_s
            noticed.append(health.notice_stall())
        assert noticed == expected and (health.report().level is Level.ERROR) == any(expected)


def test_a_thousand_malformed_messages_change_no_good_frames_result(small):
    rng = np.random.default_rng(0)
    with Run("run", "--source", "topic", "--rig", "reference") as run, client() as ros:
        ros.advertise()
        ros.listen("points", PointCloud2)
        (first,) = ros.exchange(small, "points")
        for _ in range(20):
            for _ in range(50):
                sizes = {
                    name: int(rng.choice((0, 1, 7, 96, 2**32 - 1)))
                    for name in ("height", "width", "step")
                }
                encoding = rng.choice(
                    ("mono8", "mono16", "bayer_rggb8", "yuv422", "32FC1", "", "é")
                )
                ros.send(
                    rng.integers(0, 256, (rng.integers(97), 96), np.uint8),
                    encoding=str(encoding),
                    **sizes,
                )
                time.sleep(0.002)
            (again,) = ros.exchange(small, "points")
            np.testing.assert_allclose(depth_of(again), depth_of(first), atol=1e-6)
        assert "starts again" not in run.log() and run.process.poll() is None


@pytest.mark.parametrize("spoilt", ["model", "rig"])
def test_a_corrupt_file_stops_the_graph_with_its_name(tmp_path, spoilt):
    files = {"model": tmp_path / "m.onnx", "rig": tmp_path / "r.yaml"}
    for kind, source in (("model", "models/depth.onnx"), ("rig", "config/reference_rig.yaml")):
        content = resource(source).read_bytes()
        files[kind].write_bytes(content[: len(content) * 2 // 3] if kind == spoilt else content)
    (tmp_path / "p.yaml").write_text(f"depth: {{ros__parameters: {{model: {files['model']}}}}}")
    result = ssle(
        "run", "--source", "topic", "--rig", files["rig"], "--params", tmp_path / "p.yaml", status=2
    )
    assert str(files[spoilt]) in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        "depth {bag} --rig reference -o {out}",
        "depth {bag} --rig reference -o {out} --bag mcap",
        "depth {bag} --rig reference -o {out} --bag sqlite3",
        "simulate -o {out} --size 720x540",
    ],
)
def test_a_full_disk_is_named_and_leaves_no_half_file(small, tmp_path, words):
    write_images(tmp_path / "bag", [(n * 10**8, small) for n in range(1, 9)])
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0" || exit 99; "$@"; s=$?; find "$0"; exit $s'
    command = [*SSLE, *(w.format(bag=tmp_path / "bag", out=disk / "out") for w in words.split())]
    result = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, disk, *command], capture_output=True, text=True
    )
    if result.returncode == 99 or result.stderr.startswith("unshare"):
        pytest.skip("no file system can be mounted here")
    assert result.returncode == 1 and "Traceback" not in result.stderr, result.stderr
    assert "cannot write" in result.stderr and ".part" not in result.stdout
