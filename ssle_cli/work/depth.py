"""`ssle depth`: every frame of an input, in order, without ROS."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import cv2

from ssle_cli.progress import readable_frames, say
from ssle_common.errors import InputError
from ssle_common.files import make_folder, write_file, write_image, write_ply
from ssle_common.frames import Frame, FrameSource
from ssle_common.names import SCOPE_FRAME
from ssle_ros.depth.backends.backend import REFERENCE
from ssle_ros.depth.carrier import load_depth_rig
from ssle_ros.pipeline import Measurement, Pipeline

MAX_WORKERS = 4
"""More would wait for the tracker and the files."""
Results = Iterator[tuple[Frame, tuple[int, ...], Measurement]]
"""Each frame, its image's shape, and what was measured in it."""


def open_pipeline(rig_name: str, model: Path | None, backend: str | None) -> Pipeline:
    """By default on the reference back end, which starts at once and repeats exactly."""
    return Pipeline(load_depth_rig(rig_name), model, 1, backend or REFERENCE, say)


def write_files(source: FrameSource, pipeline: Pipeline, output: Path) -> None:
    _check_names(source, output)
    earlier = {cloud.stem for cloud in output.glob("*.ply")}
    for index, (frame, _, result) in enumerate(_measure(source, pipeline, output)):
        depth, stem = result.depth, Path(frame.name).stem
        if not index:
            make_folder(output)
            camera = depth.camera
            intrinsics = {"frame": SCOPE_FRAME, "size_px": camera.size_px, "K": camera.K.tolist()}
            write_file(output / "depth_camera.json", json.dumps(intrinsics).encode())
        write_image(output / f"{stem}_depth.tiff", depth.depth_m)
        write_ply(output / f"{stem}.ply", result.camera_points_m())
        earlier.discard(stem)
        write_image(output / f"{stem}_preview.png", depth.preview(pipeline.rig.working_range_m))
    if earlier:
        say(f"{output}: also holds {len(earlier)} other clouds, such as {min(earlier)}.ply")


def write_bag(
    source: FrameSource, pipeline: Pipeline, output: Path, storage: str, handeye: str | None
) -> None:
    # The message types and SciPy load slowly, and files need neither.
    from ssle_cli.work.result_bag import ResultBag
    from ssle_common.bags.writer import bag_writer
    from ssle_common.robot.handeye_file import load_mount

    rig = pipeline.rig
    bag = ResultBag(source, rig, load_mount(handeye, rig.lens) if handeye else None)
    with bag_writer(output, storage) as write:
        for result in _measure(source, pipeline, output):
            bag.add(write, *result)


def _measure(source: FrameSource, pipeline: Pipeline, output: Path) -> Results:
    frames = measured = 0
    workers = min(MAX_WORKERS, len(os.sched_getaffinity(0)))
    cv2.setNumThreads(1)  # The cores are taken.
    for frame, shape, result in pipeline.measure_all(
        readable_frames(source), source.is_sequence, workers
    ):
        yield frame, shape, result
        if result.depth.problem:
            say(f"{frame.name}: no points: {result.depth.problem}")
        if result.depth.too_near:
            note = "too near: a surface is nearer than the working range, and gives no points"
            say(f"{frame.name}: {note}")
        frames, measured = frames + 1, measured + bool((result.depth.depth_m > 0).any())
    say(f"{output}: {measured} of {frames} frames have points")


def _check_names(source: FrameSource, output: Path) -> None:
    """Refuse to let a result replace another or a recorded cloud, or to mix with the inputs."""
    names: dict[str, str] = {}
    for frame in () if source.is_sequence else source.frames():
        stem = Path(frame.name).stem
        if names.setdefault(stem, frame.name) != frame.name:
            raise InputError(
                f"{source.path}: {names[stem]} and {frame.name} would share {stem}.ply"
            )
    if names and output.resolve() == source.path.resolve():
        raise InputError(f"{output}: the results would become inputs; choose another folder")
    for cloud in output.glob("*.ply"):
        replaced = cloud.stem in names if names else re.fullmatch(r"\d{6,}", cloud.stem)
        if replaced and not cloud.with_name(f"{cloud.stem}_depth.tiff").exists():
            raise InputError(f"{cloud}: is no earlier result, and is kept; choose another folder")
