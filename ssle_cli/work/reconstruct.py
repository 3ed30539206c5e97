"""`ssle reconstruct`: which stretch goes to which file, and what the user is told."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from endovggt_ros.fusion.on_demand import AnyPredictor
from endovggt_ros.fusion.part import ArmState
from endovggt_ros.fusion.result import Reconstruction, result_files
from endovggt_ros.fusion.views import Unusable
from endovggt_ros.offline import reconstruct
from ssle_cli.progress import keep, say, with_progress
from ssle_common.errors import InputError, WorkError, exit_status
from ssle_common.files import make_folder
from ssle_common.frames import Frame, FrameSource
from ssle_common.rig import Optics
from ssle_common.robot.arm import Arm


def check_output(output: Path, source: FrameSource, other_inputs: list[Path]) -> None:
    """Refuse to overwrite an input, or to put the picture among the images."""
    if not source.is_sequence and output.resolve().parent == source.path.resolve():
        raise InputError(f"{output}: its picture would become an input; choose another folder")
    inputs = {path.resolve() for path in (source.path, *other_inputs)}
    for cloud in (output, *_earlier_parts(output, 2)):
        if clash := next((path for path in result_files(cloud) if path.resolve() in inputs), None):
            raise InputError(f"{clash}: is an input, and would be replaced; choose another output")
    make_folder(output.parent)


def write_reconstruction(
    source: FrameSource,
    output: Path,
    predictor: AnyPredictor,
    optics: Optics | None,
    arm: Arm | None,
    depth_model: Path | None,
) -> None:
    """A cut starts another file. A lone keyframe gets one only if there is nothing better."""
    left_out: dict[str, str] = {}
    status, written, lone = 0, 0, None

    def note(frame: Frame, error: InputError) -> None:
        nonlocal status
        if isinstance(error, Unusable):
            left_out[frame.name] = str(error)
        else:
            status = exit_status(error)

    def write(result: Reconstruction) -> None:
        nonlocal written
        written, result = written + 1, result.in_first_camera()
        path, trajectory, _ = result_files(_part_path(output, written))
        if path.exists() and not trajectory.exists():  # It is no earlier result.
            keep(path)
        result.write(path)
        say(f"{path}: {_described(result, optics)}")
        for name in result.names:
            left_out.pop(name, None)

    shown = replace(source, frames=lambda: with_progress(source))
    for result in reconstruct(shown, predictor, optics, arm, depth_model, note):
        if len(result.points) and len(result.names) > 1:
            write(result)
        elif len(result.points):
            left_out.setdefault(result.names[0], "it does not connect with the frames after it")
            lone = lone or result
    if lone and not written:
        write(lone)
    _say_left_out(left_out)
    if written:
        say("wrote also {1.name} and {2.name}".format(*result_files(output)))
        for earlier in _earlier_parts(output, written + 1):
            say(f"{earlier}: is from an earlier run, and no part of this result")
    elif not status:
        raise WorkError(f"{source.path}: no frame gave any points, so nothing was written")
    if status:
        sys.exit(status)


def _part_path(output: Path, number: int) -> Path:
    return output if number == 1 else output.with_stem(f"{output.stem}_part{number}")


def _earlier_parts(output: Path, first: int) -> Iterator[Path]:
    return itertools.takewhile(Path.exists, (_part_path(output, n) for n in itertools.count(first)))


def _described(result: Reconstruction, optics: Optics | None) -> str:
    first, last = result.names[0], result.names[-1]
    frames = f"{len(result.names)} keyframes, {first} to {last}"
    if len(result.names) == 1:
        frames = f"{first} alone, since no other frame both moved and connects with it"
    if result.metric:
        depth_mm = 1000 * np.median(result.points[:, 2])
        scale = f"in metres, from the {result.scale_source}, at a median depth of {depth_mm:.0f} mm"
        scale += f"; {result.arm.value}" if result.arm is ArmState.DISPUTED else ""
    else:
        why = f"no stripes give depth, and {result.arm.value}" if optics else "there is no rig file"
        scale = f"UNSCALED: the scale is unknown, since {why}"
    return f"{len(result.points)} points from {frames}, in the optical frame of {first}; {scale}"


def _say_left_out(reasons: dict[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, why in reasons.items():
        by_reason[why].append(name)
    for why, names in by_reason.items():
        many = f"{len(names)} frames from {names[0]} to {names[-1]}"
        say(f"left out {', '.join(names) if len(names) <= 3 else many}: {why}")
