"""`ssle reconstruct`: which stretch goes to which file, and what the user is told."""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from endovggt_ros.fusion.result import Reconstruction, result_files
from endovggt_ros.fusion.views import Unusable
from endovggt_ros.model.predictor import Predictor
from endovggt_ros.offline import reconstruct
from ssle_cli.progress import say, with_progress
from ssle_common.arm import Arm
from ssle_common.errors import InputError, WorkError, exit_status
from ssle_common.files import make_folder
from ssle_common.frames import Frame, FrameSource
from ssle_common.rig import Optics

SCALES = {
    "stripes": "in metres, from the stripes",
    "arm": "in metres, from the arm's poses",
}


def write_reconstruction(
    source: FrameSource,
    output: Path,
    predictor: Predictor,
    optics: Optics | None,
    arm: Arm | None,
    depth_model: Path | None,
) -> None:
    """A cut starts another file. A lone keyframe gets one only if there is nothing better."""
    if not source.is_sequence and output.resolve().parent == source.path.resolve():
        raise InputError(f"{output}: its picture would become an input; choose another folder")
    make_folder(output.parent)
    left_out: dict[str, list[str]] = defaultdict(list)
    status, written, lone = 0, 0, list[Reconstruction]()

    def note(frame: Frame, error: InputError) -> None:
        nonlocal status
        if isinstance(error, Unusable):
            left_out[str(error)].append(frame.name)
        else:
            status = exit_status(error)

    def write(result: Reconstruction) -> None:
        nonlocal written
        written += 1
        path = output if written == 1 else output.with_stem(f"{output.stem}_part{written}")
        result.in_first_camera().write(path)
        say(f"{path}: {_described(result, optics)}")
        used = set(result.names)
        for names in left_out.values():
            names[:] = [name for name in names if name not in used]

    shown = replace(source, frames=lambda: iter(with_progress(source)))
    for result in reconstruct(shown, predictor, optics, arm, depth_model, note):
        if len(result.points) and len(result.names) > 1:
            write(result)
        elif len(result.points):
            left_out["it does not connect with the frames after it"] += result.names
            lone = lone or [result]
    if lone and not written:
        write(lone[0])
    for why, names in left_out.items():
        if names:
            say(f"left out {_listed(names)}: {why}")
    if not written and not status:
        raise WorkError(f"{source.path}: no frame gave any points, so nothing was written")
    if written:
        say("wrote also {1.name} and {2.name}".format(*result_files(output)))
    sys.exit(status)


def _described(result: Reconstruction, optics: Optics | None) -> str:
    first, last = result.names[0], result.names[-1]
    frames = f"{len(result.names)} keyframes, {first} to {last}"
    if len(result.names) == 1:
        frames = f"{first} alone, since no other frame both moved and connects with it"
    if result.scale_source:
        scale = SCALES[result.scale_source]
    elif result.in_base_frame:
        scale = "UNSCALED: the scale is unknown, since the arm has hardly moved the camera"
    else:
        lacking = "stripe depth and no arm poses" if optics else "rig file"
        scale = f"UNSCALED: the scale is unknown, since there is no {lacking}"
    return f"{len(result.points)} points from {frames}, in the optical frame of {first}; {scale}"


def _listed(names: list[str]) -> str:
    return (
        ", ".join(names)
        if len(names) <= 3
        else f"{len(names)} frames from {names[0]} to {names[-1]}"
    )
