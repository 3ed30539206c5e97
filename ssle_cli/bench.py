"""`ssle bench`: how long each stage takes on this machine."""

import itertools
import json
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from ssle_common.errors import WorkError
from ssle_common.rig import Rig
from ssle_common.sources import open_source
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.pipeline import Pipeline

SIZES_PX = ((720, 540), (1440, 1080), (2448, 2048))
MAX_INPUT_FRAMES = 50


def run_bench(
    path: Path | None, topic: str | None, rig_name: str, repeats: int, threads: int, as_json: bool
) -> None:
    rig = load_depth_rig(rig_name)
    pipeline = Pipeline(rig, threads=threads)
    cv2.setNumThreads(threads)
    if path:
        frames = itertools.islice(open_source(path, topic).frames(), MAX_INPUT_FRAMES)
        cases = {str(path): [frame.load() for frame in frames]}
    else:
        sizes = tqdm(SIZES_PX, "rendering", disable=None, leave=False)
        cases = {f"{width}x{height}": _turning(rig, (width, height)) for width, height in sizes}

    for name, images in cases.items():
        times_ms = _time_stages(pipeline, images, repeats)
        if "depth" not in times_ms:
            raise WorkError(f"{name}: the tracker locked on no frame, so there is no depth to time")
        rows = {stage: np.percentile(ms, (50, 99)).round(2) for stage, ms in times_ms.items()}
        if as_json:
            stages = {stage: {"p50_ms": p50, "p99_ms": p99} for stage, (p50, p99) in rows.items()}
            print(json.dumps({"input": name, "threads": threads, "stages": stages}))
            continue
        print(f"{name:<24}  p50 ms  p99 ms")
        for stage, (p50, p99) in rows.items():
            print(f"  {stage:<22}{p50:8.2f}{p99:8.2f}")


def _turning(rig: Rig, size_px: tuple[int, int]) -> list[np.ndarray]:
    from ssle_ros.sim.scope import SimulatedScope

    scope = SimulatedScope(rig, 0, size_px)
    return [scope.frame(math.radians(degrees)).image for degrees in (0, 3, 6)]


def _time_stages(
    pipeline: Pipeline, images: list[np.ndarray], repeats: int
) -> dict[str, list[float]]:
    times_ms: dict[str, list[float]] = defaultdict(list)

    def timed(stage: str, work: Callable[..., Any], *arguments: Any) -> Any:
        start_s = time.perf_counter()
        result = work(*arguments)
        times_ms[stage].append(1000 * (time.perf_counter() - start_s))
        return result

    def to_and_fro(label: str) -> Iterator[np.ndarray]:
        frames = itertools.islice(itertools.cycle(images + images[-2:0:-1]), repeats)
        yield from tqdm(frames, label, total=repeats, disable=None, leave=False)

    pipeline.measure(images[0])
    for image in to_and_fro("stages"):
        if pose := timed("track", pipeline.tracker.track, image).pose:
            rectified = timed("rectify", pipeline.rectifier.rectify, image, pose)
            timed("cloud", timed("depth", pipeline.estimator.estimate, rectified).points_m)
    for image in to_and_fro("whole"):
        timed("whole frame", lambda frame: pipeline.measure(frame).depth.points_m(), image)
    for image in to_and_fro("search"):
        pipeline.reset()
        timed("track with no prior", pipeline.tracker.track, image)
    return times_ms
