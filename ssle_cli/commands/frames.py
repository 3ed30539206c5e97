"""`ssle track` and `ssle depth`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ssle_cli.commands import options
from ssle_cli.commands.options import (
    AngleJoint,
    AngleTopicName,
    HandEye,
    Input,
    Json,
    Output,
    RigName,
    Storage,
    Topic,
    open_input,
)
from ssle_common.errors import InputError


def track(
    input_path: Input,
    as_json: Json = False,
    rig: RigName = None,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
) -> None:
    """Find the scope's boundary and notch on each frame."""
    from ssle_cli.work.track import track_frames

    track_frames(open_input(input_path, topic, angle_topic, angle_joint), rig, as_json)


def depth(
    input_path: Input,
    output: Output,
    rig: RigName = None,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
    model: Annotated[
        Path | None, Option(metavar="FILE", help="From `ssle export`. Default: the shipped one.")
    ] = None,
    bag: Annotated[Storage | None, Option(help="Write a rosbag of the topics, not files.")] = None,
    handeye: HandEye = None,
    backend: options.BackendName = None,
) -> None:
    """Write a point cloud, a depth image and a preview for each frame."""
    if not rig:
        raise InputError("depth needs a calibration: give --rig FILE, or --rig reference")
    if handeye and not bag:
        raise InputError("--handeye needs --bag: the files are in the camera's own frame")
    from ssle_cli.work.depth import open_pipeline, write_bag, write_files

    source = open_input(input_path, topic, angle_topic, angle_joint)
    pipeline = open_pipeline(rig, model, backend)
    if bag:
        write_bag(source, pipeline, output, bag, handeye)
    else:
        write_files(source, pipeline, output)
