"""`ssle reconstruct`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ssle_cli.commands.options import (
    AngleJoint,
    AngleTopicName,
    Backbone,
    Device,
    HandEye,
    Input,
    OutputFile,
    RigName,
    Topic,
    open_input,
)
from ssle_common.errors import InputError


def reconstruct(
    input_path: Input,
    output: OutputFile,
    rig: RigName = None,
    topic: Topic = None,
    poses: Annotated[
        Path | None, Option(metavar="FILE", help="The camera's poses in metres, in TUM format.")
    ] = None,
    base_frame: Annotated[
        str | None,
        Option(help="Of the arm's poses on a bag's /tf. Default: base_link, if it is there."),
    ] = None,
    handeye: HandEye = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
    model: Annotated[
        str, Option(metavar="FILE", help="A checkpoint, 'shipped', or 'vggt' (non-commercial).")
    ] = "shipped",
    backbone: Backbone = "",
    depth_model: Annotated[
        Path | None, Option(metavar="FILE", help="For the stripes, from `ssle export`.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Fuse a sweep into one cloud, with the camera's path and a picture."""
    if output.suffix.lower() != ".ply" or output.is_dir():
        raise InputError(f"{output}: the cloud must be a file whose name ends in .ply")
    if poses and handeye:
        raise InputError("--poses are the camera's own, so they take no --handeye")
    if (poses or base_frame or handeye) and not rig:
        raise InputError("poses can fix the scale only with a calibration: give --rig FILE")
    if depth_model and not rig:
        raise InputError("--depth-model needs a calibration: give --rig FILE")
    source = open_input(input_path, topic, angle_topic, angle_joint)
    from ssle_common.rig import load_optics
    from ssle_common.robot.arm import arm_of
    from ssle_common.robot.handeye_file import load_mount

    optics = load_optics(rig) if rig else None
    mount = load_mount(handeye, optics.lens) if handeye and optics else None
    arm = arm_of(source, optics.lens, poses, base_frame, mount) if optics else None
    from endovggt_ros.fusion.on_demand import OnDemand
    from ssle_cli.work.reconstruct import check_output, write_reconstruction

    check_output(output, source, [poses] if poses else [])
    predictor = OnDemand(optics, model, backbone, device)
    write_reconstruction(source, output, predictor, optics, arm, depth_model)
