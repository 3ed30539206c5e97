"""The reconstruction's figures: `python test/sweep_studies.py NAME [ARGUMENTS]`."""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
from helpers import truth_of, write_images
from sweeps import cloud_score, sweep_frames, true_poses

from endovggt_ros.fusion.reconstructor import Reconstructor
from endovggt_ros.fusion.views import RectifiedViews
from endovggt_ros.fusion.window import WINDOW
from endovggt_ros.model.predictor import Predictor
from endovggt_ros.offline import reconstruct
from endovggt_ros.training.scores import path_scores
from ssle_common.rig import load_rig
from ssle_common.robot.poses import apply
from ssle_common.sources import open_source
from ssle_ros.sim.dataset import write_set

RIG = load_rig("reference")


def scored(folder, predictor, rig=RIG):
    """Keyframes, accuracy in mm, the shares within 1 and 5 mm, turn error and path error."""
    result = next(reconstruct(open_source(folder), predictor, rig)).in_first_camera()
    true = true_poses(folder)[[list(truth_of(folder)).index(Path(n).stem) for n in result.names]]
    cloud = cloud_score(result.points, folder, not result.metric, np.linalg.inv(true[0]))
    return len(result.names), *cloud, *path_scores(result.T_map_camera, true).values()


def orbits():
    predictor = Predictor()
    for light, rig in (("stripes", RIG), ("white", RIG), ("white", None), ("stripes", None)):
        folder = Path(os.environ["SSLE_TEST_DATA"]) / f"rendered/orbit_{light}"
        print(light, "rig" if rig else "no rig", np.round(scored(folder, predictor, rig), 3))


def sweeps(first_seed=8000, count=12):
    predictor = Predictor()
    for white in (False, True):
        scores = []
        for seed in range(int(first_seed), int(first_seed) + int(count)):
            with tempfile.TemporaryDirectory() as folder:
                write_set(Path(folder), RIG, sweep_frames(RIG, seed, 8, white), None)
                try:
                    scores.append(scored(Path(folder), predictor))
                except StopIteration:
                    print(seed, "gives no cloud")
        print("white" if white else "stripes", *np.round(scores, 3), sep="\n")
        print("mean", np.mean([s for s in scores if s[0] > 1], 0).round(3), flush=True)


def sinus():
    folder = Path(os.environ["SSLE_TEST_DATA"]) / "real/sinus"
    sequence = json.loads((folder / "sequence.json").read_text())
    poses = {frame["file"]: frame["camera_to_world"] for frame in sequence["frames"]}
    result = next(reconstruct(open_source(folder), Predictor()))
    true = np.array([poses[name] for name in result.names])
    spread = np.linalg.norm(true[:, :3, 3] - true[:, :3, 3].mean(0)) / np.sqrt(len(true))
    points = apply(np.linalg.inv(true[0]), np.array(sequence["sparse_points_world"]))
    scores = path_scores(result.T_map_camera, true)
    print(
        len(true),
        "keyframes",
        scores,
        "rms over depth",
        scores["path"] * spread / np.median(points[:, 2]),
    )
    print("still camera", path_scores(np.tile(np.eye(4), (len(true), 1, 1)), true))


def window(count=32):
    """Seconds for a new keyframe on a full window: the network alone, all of it, the cloud."""
    predictor = Predictor()
    for white in (True, False):
        views, reconstructor, rows = RectifiedViews(RIG), Reconstructor(predictor, RIG, False), []
        with tempfile.TemporaryDirectory() as folder:
            write_set(
                Path(folder),
                RIG,
                sweep_frames(RIG, 8001, int(count), white, 32, size=(1440, 1080)),
                None,
            )
            for frame in open_source(folder).frames():
                view, times = views.view(frame, frame.load(), 0), [time.perf_counter()]
                predictor.predict([predictor.encode(view.color())] * WINDOW)
                times.append(time.perf_counter())
                assert reconstructor.add(view).keyframe
                times.append(time.perf_counter())
                reconstructor.result()
                rows.append(np.diff([*times, time.perf_counter()]))
        print(
            "white" if white else "stripes",
            "median, worst",
            *np.percentile(rows[WINDOW:], (50, 100), 0).round(3),
        )


def write_loop(folder, white, count, loop):
    frames = sweep_frames(RIG, 8001, loop, white, loop)
    stamped = (((26 + n) * 10**9 // 26, frames[n % loop].image) for n in range(count))
    write_images(folder / "bag", stamped)
    write_set(folder / "set", RIG, frames[:: loop // 10], None)


def long_bag(light="stripes", count=10_000, loop=200):
    """Time and memory by tenths of a bag, in which the scope repeats one loop."""
    count = int(count)
    with tempfile.TemporaryDirectory() as folder:
        # Rendering in a process of its own keeps its memory out of the figure.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_loop, Path(folder), light == "white", count, int(loop)).result()
        source, predictor = open_source(Path(folder) / "bag"), Predictor()

        def watched():
            start_s = time.perf_counter()
            for n, frame in enumerate(source.frames(), 1):
                yield frame
                if n % (count // 10) == 0:
                    each_ms = 1e4 * (time.perf_counter() - start_s) / count
                    memory_gb = psutil.Process().memory_info().rss / 1e9
                    print(n, f"{each_ms:.1f} ms a frame, {memory_gb:.2f} GB", flush=True)
                    start_s = time.perf_counter()

        for result in reconstruct(replace(source, frames=watched), predictor, RIG):
            score = cloud_score(
                result.in_first_camera().points, Path(folder) / "set", not result.metric
            )
            print(len(result.names), "keyframes", len(result.points), "points", np.round(score, 3))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
