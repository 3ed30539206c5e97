"""The figures of docs/figures.md that concern the camera, the arm and the network.

sh test/isolated.sh python test/robot_studies.py gige|two_hosts|handeye [ARGUMENTS]
"""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from fake_camera import fake_camera
from helpers import ssle
from rides import messages_of, mount_error, points_in_base, tree_of, write_ride
from ros_client import Run, client, values_of
from scipy.spatial import cKDTree
from sensor_msgs.msg import Image, PointCloud2
from sweeps import true_surface_mm

from ssle_calib_ros.calibration.board import Board
from ssle_common.environment import end_with_parent, prepare_process
from ssle_common.frames import stamp_of
from ssle_common.rig import load_rig, save_rig
from ssle_ros.sim.scope import SimulatedScope

RIG = load_rig("reference")


def arrivals(ros, topic, kind):
    """A list that fills with each message's time of arrival and its latency."""
    seen = []

    def note(message):
        seen.append((time.monotonic(), (time.time_ns() - stamp_of(message)) / 1e9))

    ros.node.create_subscription(kind, f"/ssle/{topic}", note, 10)
    return seen


def print_rate(ros, seen, seconds):
    for wait_s in (3, seconds):
        ros.until(lambda: seen)
        seen.clear()
        ros.until(lambda wait_s=wait_s: seen and seen[-1][0] > seen[0][0] + wait_s, wait_s + 30)
    times_s, latencies_s = np.array(seen).T
    p50, p99 = 1000 * np.percentile(latencies_s, (50, 99))
    print(f"{(len(seen) - 1) / np.ptp(times_s):.2f} Hz; latency {p50:.1f} ms, p99 {p99:.1f} ms")


def gige(rate_hz=60, seconds=30):
    """The camera node alone, on 1440x1080 frames; then losses of several lengths."""
    with tempfile.TemporaryDirectory() as folder, client() as ros, ExitStack() as stack:
        cv2.imwrite(image := f"{folder}/i.png", SimulatedScope(RIG, 11).frame().image)
        camera = stack.enter_context(fake_camera("1", "--image", image))
        node = [sys.executable, "-m", "ssle_cli.main", "camera", "--ros-args"]
        node += ["-p", "source:=flir", "-p", f"rate_hz:={rate_hz}"]
        stack.callback(subprocess.Popen(node, preexec_fn=end_with_parent).terminate)
        seen = arrivals(ros, "camera/image_raw", Image)
        print_rate(ros, seen, float(seconds))
        print(values_of(ros.status("camera", "")))
        for power_cut, away_s in itertools.product((True, False), (0.1, 0.7, 1.3, 2, 3, 5, 10)):
            camera.send_signal(signal.SIGKILL if power_cut else signal.SIGSTOP)
            time.sleep(away_s)
            if power_cut:
                camera = stack.enter_context(fake_camera("1", "--image", image))
            camera.send_signal(signal.SIGCONT)
            back_s = time.monotonic()
            ros.until(lambda t=back_s: seen[-1][0] - seen[-1][1] > t)
            how = "restarted" if power_cut else "frozen"
            print(f"{how} for {away_s} s: frames {seen[-1][0] - back_s:.2f} s after its return")
            ros.until(lambda t=seen[-1][0]: seen[-1][0] > t + 1)


def two_hosts(mbit=1000, seconds=30):
    """The camera node in a network namespace with its own /dev/shm, behind a link of this speed."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "SUBNET"
    shape = f"root tbf rate {mbit}mbit burst 128k latency 50ms"
    far_side = f"""mount -t tmpfs tmpfs /dev/shm; ip link set lo up; echo; read _
        ip addr add 10.9.0.2/24 dev far; ip link set far up; tc qdisc add dev far {shape}
        sleep 1; exec {sys.executable} -m ssle_cli.main camera"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "preexec_fn": end_with_parent}
    with subprocess.Popen(["unshare", "-nmui", "sh", "-ec", far_side], **pipes) as camera:
        camera.stdout.readline()
        near_side = f"""ip link add near type veth peer name far netns {camera.pid}
            ip addr add 10.9.0.1/24 dev near; ip link set near up"""
        subprocess.run(["sh", "-ec", near_side], check=True)
        camera.stdin.write(b"\n")
        camera.stdin.flush()
        time.sleep(1)
        with Run("run", "--source", "topic", "--rig", "reference"), client() as ros:
            ros.status("camera", "OK")
            sent = Path("/proc/net/dev").read_text
            print_rate(ros, arrivals(ros, "points", PointCloud2), float(seconds))
            print(values_of(ros.status("tracker", "")))
            print(
                next(line for line in sent().splitlines() if "near" in line).split()[1],
                "bytes crossed",
            )
        camera.terminate()


def handeye(first_seed=600, count=8):
    """Calibrate on a board; then place another sweep's clouds with that calibration."""
    for n, seed in enumerate(range(int(first_seed), int(first_seed) + int(count))):
        held, angle = ("head", "scope")[n % 2], 30 * (n // 2 % 2)
        rig, size = replace(RIG, lens=replace(RIG.lens, view_angle_deg=angle)), (1440, 1080)
        with tempfile.TemporaryDirectory() as name:
            folder, given = Path(name), ("--rig", f"{name}/rig.yaml")
            save_rig(rig, folder / "rig.yaml")
            write_ride(folder / "board", rig, held, 24, 24, seed, Board(11, 8, 0.005), size)
            options = ("--board", "11x8", "--square-mm", 5, "-o", calib := folder / "h.calib")
            report = ssle("handeye", folder / "board", *given, *options).stdout.split()
            error_mm, error_deg = mount_error(calib, folder / "board")

            write_ride(folder / "tissue", rig, held, 10, 10, seed, size=size)
            ssle(
                "depth",
                folder / "tissue",
                *given,
                "--bag",
                "mcap",
                "--handeye",
                calib,
                "-o",
                folder / "out",
            )
            results, truth_mm = (
                messages_of(folder / "out"),
                true_surface_mm(folder / "tissue", np.eye(4))[0],
            )
            tree, surface = tree_of(results), cKDTree(truth_mm[::3], balanced_tree=False)
            clouds = [c for c in results["/ssle/points"] if np.isfinite(c.data.view("<f4")).any()]
            gaps = [
                surface.query(1000 * points_in_base(c, tree, stamp_of(c))[::20])[0] for c in clouds
            ]
        gamma = float(SimulatedScope(rig, seed)._sensor.gamma)
        print(
            f"{seed} {held:5} {angle:2}° gamma {gamma:.2f}: residual {report[1]} mm, "
            f"error {error_mm:.3f} mm {error_deg:.3f}°; "
            f"{len(gaps)} clouds, worst {max(g.mean() for g in gaps):.2f} mm, "
            f"{np.mean(np.concatenate(gaps) < 1):.1%} within 1 mm"
        )


if __name__ == "__main__":
    prepare_process()
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    globals()[sys.argv[1]](*sys.argv[2:])
