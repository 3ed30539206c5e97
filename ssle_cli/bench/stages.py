"""Each stage from a raw frame to a cloud, and the Python API's whole frame."""

import time
from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Any

from ssle_cli.bench.job import Job, Row, peak_mb, timed
from ssle_common.errors import WorkError
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.pipeline import Pipeline

WHOLE_FRAME = "whole frame"


def whole_frame(job: Job, pipeline: Pipeline | None = None) -> Row:
    pipeline, images = pipeline or _pipeline(job), job.images()
    times_s = timed(lambda: pipeline.measure(next(images)).depth.points_m(), job.repeats)
    return Row.of(WHOLE_FRAME, times_s, peak_mb(), backend=pipeline.estimator.backend.name)


def time_stages(job: Job) -> list[Row]:
    pipeline = _pipeline(job)
    whole = whole_frame(job, pipeline)
    times_s: dict[str, list[float]] = defaultdict(list)

    def stage(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        start_s = time.perf_counter()
        result = work(*arguments)
        times_s[name].append(time.perf_counter() - start_s)
        return result

    images = job.images()
    for image in islice(images, job.repeats):
        if pose := stage("track", pipeline.tracker.track, image).pose:
            rectified = stage("rectify", pipeline.rectifier.rectify, image, pose)
            stage("cloud", stage("depth", pipeline.estimator.estimate, rectified).points_m)
    if "depth" not in times_s:
        raise WorkError(
            f"{job.frames}: the tracker locked on no frame, so there is no depth to time"
        )
    for image in islice(images, job.repeats):
        pipeline.reset()
        stage("track with no prior", pipeline.tracker.track, image)
    return [*(Row.of(name, times) for name, times in times_s.items()), whole]


def _pipeline(job: Job) -> Pipeline:
    return Pipeline(load_depth_rig(job.rig), threads=job.threads, backend=job.backend)
