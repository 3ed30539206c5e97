"""Long runs and large inputs, for docs/figures.md. Each exits with 1 if it misses its mark.

sh test/isolated.sh python test/load_studies.py soak [MINUTES]
python test/load_studies.py growth [COMMAND...]
"""

import os
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from helpers import ssle, write_images

from ssle_cli.bench.commands import run_command
from ssle_common.frames import stamp_of
from ssle_common.rig import load_rig, save_rig
from ssle_common.ros.records import TYPES

MAX_MEMORY_GROWTH, MAX_LATENCY_GROWTH = 1.05, 1.25
BOARD = "--board 11x8 --square-mm 5"


def soak(folder, minutes=30):
    """All four nodes at 26 Hz, on a scope that turns once and sweeps one loop in 120 frames."""
    from ros_client import Run, client
    from sensor_msgs.msg import PointCloud2

    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    ssle("simulate", "-o", folder, "--frames", 120, "--sweep", 120, "--turn-deg", 3, "--seed", 921)
    for image in sorted(folder.glob("images/*.png")):  # Decoding PNG is no work of a camera.
        cv2.imwrite(str(image.with_suffix(".bmp")), cv2.imread(str(image), cv2.IMREAD_GRAYSCALE))
        image.unlink()
    arrivals, memory_mb, p99_ms = [], defaultdict(list), []

    def on_cloud(content):
        cloud = TYPES.deserialize_cdr(content, "sensor_msgs/msg/PointCloud2")
        latency_ms = (time.time_ns() - stamp_of(cloud)) / 1e6
        arrivals.append((latency_ms, np.isfinite(cloud.data.view("<f4")[2::3]).any()))

    options = ("--source", folder, "--rig", "reference", "--reconstruct")
    with Run("run", *options) as run, client() as ros:
        ros.node.create_subscription(PointCloud2, "/ssle/points", on_cloud, 5, raw=True)
        ros.node.create_subscription(PointCloud2, "/ssle/endovggt/points", id, 1, raw=True)
        ros.until(lambda: arrivals)
        start_s = time.monotonic()
        for minute in range(1, int(minutes) + 1):
            arrivals.clear()
            ros.received["/diagnostics"].clear()
            ros.until(lambda end_s=start_s + 60 * minute: time.monotonic() > end_s, 70)
            for node in run.process.children():
                memory_mb[node.cmdline()[3]].append(round(node.memory_info().rss / 2**20))
            latencies_ms, have_points = np.transpose(arrivals)
            p99_ms.append(np.percentile(latencies_ms, 99))
            print(
                f"minute {minute}: {len(arrivals)} clouds, {have_points.sum():.0f} with points; "
                f"p50 {np.median(latencies_ms):.1f} ms, p99 {p99_ms[-1]:.1f} ms; MB",
                *(f"{name} {sizes[-1]}" for name, sizes in memory_mb.items()),
                flush=True,
            )
        restarts = run.log().count("starts again\n") - run.log().count("map starts again\n")
    growth = {name: round(max(sizes) / sizes[0], 3) for name, sizes in memory_mb.items()}
    first_ms, last_ms = np.median(p99_ms[:5]), np.median(p99_ms[-5:])
    print(f"{restarts} restarts; memory over that after a minute: {growth}")
    print(f"p99 of the first five minutes {first_ms:.1f} ms, of the last five {last_ms:.1f} ms")
    flat = max(growth.values()) <= MAX_MEMORY_GROWTH
    return not restarts and flat and last_ms <= MAX_LATENCY_GROWTH * first_ms


GROWTH = {
    # The usual size, whether it streams, and the command. The first ones make the later inputs.
    "simulate": (6, True, "simulate -o set{n} --frames {n} --size 720x540"),
    "simulate --board": (9, True, f"simulate -o boards{{n}} --frames {{n}} {BOARD} --size 720x540"),
    "simulate --ur5": (
        16,
        True,
        f"simulate -o arm{{n}} --frames {{n}} --ur5 head {BOARD} --size 720x540",
    ),
    "collect simulate": (6, True, "collect simulate -o pairs{n} --pairs {n} --count 2"),
    "track, images": (260, True, "track images{n}"),
    "track, video": (260, True, "track video{n}.avi"),
    "depth, images": (260, True, "depth images{n} --rig reference -o out"),
    "depth, bag to bag": (260, True, "depth bag{n} --rig reference --bag mcap -o out"),
    "reconstruct": (260, True, "reconstruct bag{n} --rig reference -o out/a.ply"),
    "mask contrast": (260, True, "mask contrast bag{n}"),
    "doctor": (260, True, "doctor bag{n} --rig reference"),
    "lens identify": (260, True, "lens identify bag{n} --folder lens"),
    "lens batch": (26, False, "lens batch lenses{n}"),
    "calibrate": (9, False, f"calibrate boards{{n}} {BOARD} -o out/a.yaml"),
    "handeye": (16, False, f"handeye arm{{n}} --rig reference {BOARD} -o out/a.calib"),
    "evaluate": (6, False, "evaluate pairs{n}"),
    "train": (6, False, "train compact --data pairs{n} --steps {n} -o out"),
    "endovggt evaluate": (2, False, "endovggt evaluate white --clips {n}"),
}


def growth(folder, *chosen):
    """Each command on its usual input, and on ten times that."""
    sweep = "--frames 60 --sweep 60 --turn-deg 6 --seed 922 --size 720x540"
    ssle("simulate", "-o", folder / "sweep", *sweep.split())
    files = sorted(folder.glob("sweep/images/*"))
    images = [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files]
    for name, count in (("lens", 1), ("lenses26", 26), ("lenses260", 260)):
        (folder / name).mkdir()
        for index in range(count):
            save_rig(load_rig("reference"), folder / f"{name}/{index}.yaml")
    for n in (260, 2600):
        (folder / f"images{n}").mkdir()
        codec = cv2.VideoWriter.fourcc(*"MJPG")
        video = cv2.VideoWriter(str(folder / f"video{n}.avi"), codec, 26, (720, 540), False)
        for index in range(n):
            (folder / f"images{n}/{index}.png").hardlink_to(files[index % 60])
            video.write(images[index % 60])
        video.release()
        write_images(
            folder / f"bag{n}", (((i + 1) * 10**9 // 26, images[i % 60]) for i in range(n))
        )
    passed = True
    for name, (usual, streams, line) in GROWTH.items():
        if chosen and name not in chosen:
            continue
        runs = []
        for n in (usual, 10 * usual):
            shutil.rmtree(folder / "out", ignore_errors=True)
            runs.append(run_command(line.format(n=n).split(), folder))
        (short_s, small_mb), (long_s, large_mb) = runs
        good = long_s <= 10 * short_s and (not streams or large_mb <= 1.15 * small_mb)
        passed &= good
        times, memory = f"{short_s:.1f}, {long_s:.1f} s", f"{small_mb}, {large_mb} MB"
        print(f"| {name} | {usual} | {times} | {memory} |{'' if good else ' MISSED'}", flush=True)
    return passed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        study = {"soak": soak, "growth": growth}[sys.argv[1]]
        sys.exit(not study(Path(scratch), *sys.argv[2:]))
