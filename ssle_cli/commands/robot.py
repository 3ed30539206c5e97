"""`ssle handeye` and `ssle doctor`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ssle_cli.commands import options
from ssle_cli.commands.options import AngleJoint, AngleTopicName, Held, RigName, Topic
from ssle_common.errors import InputError
from ssle_common.extras import need
from ssle_common.names import BASE_FRAME, TOOL_FRAME

BaseFrame = Annotated[str, Option(help="The robot's base, on /tf.")]


def handeye(
    input_path: Annotated[
        Path, Argument(metavar="INPUT", help="A rosbag with images and /tf, or 'topic' for live.")
    ],
    board: options.BoardSize,
    square_mm: options.SquareMm,
    rig: RigName = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="In easy_handeye2's format.")
    ] = Path("handeye.calib"),
    mount: Annotated[
        Held | None, Option(help="What the arm holds. Default: as the scope's turning shows.")
    ] = None,
    check: Annotated[
        str | None, Option(metavar="FILE", help="Only try this calibration on the views.")
    ] = None,
    base_frame: BaseFrame = BASE_FRAME,
    tool_frame: Annotated[str, Option(help="The link that carries the scope.")] = TOOL_FRAME,
    pattern: options.PatternName = None,
    dictionary: options.Dictionary = options.USUAL_DICTIONARY,
    marker_mm: options.MarkerMm = None,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
) -> None:
    """Find where the scope sits on the arm, from views of a board that stands still."""
    if not rig:
        raise InputError("handeye needs the lens's calibration: give --rig FILE")
    if output.suffix.lower() != ".calib" or output.is_dir():
        raise InputError(f"{output}: the calibration's name must end in .calib")
    from ssle_cli.work.handeye import Job, from_bag, from_topics
    from ssle_common.rig import load_optics
    from ssle_common.robot.handeye_file import load_mount

    optics = load_optics(rig)
    known = load_mount(check, optics.lens) if check else None
    job = Job(
        options.boards_of(board, square_mm, pattern, dictionary, marker_mm)[1],
        optics,
        output,
        mount.value if mount else None,
        base_frame.lstrip("/"),
        known.parent if known else tool_frame.lstrip("/"),
        known,
    )
    if input_path == options.LIVE:
        need("ros")
        from_topics(topic, options.angles_of(angle_topic, angle_joint), job)
    else:
        from_bag(options.open_input(input_path, topic, angle_topic, angle_joint), job)


def doctor(
    input_path: Annotated[
        Path | None,
        Argument(metavar="[INPUT]", help="A recording. Default: the live topic, or the camera."),
    ] = None,
    rig: RigName = None,
    serial: options.Serial = "",
    topic: Topic = None,
    base_frame: BaseFrame = BASE_FRAME,
) -> None:
    """Check the set-up, and name the fix for each fault."""
    from ssle_cli.doctor.run import run_doctor

    source = options.open_input(input_path, topic, None, "") if input_path else None
    run_doctor(source, rig, serial, topic, base_frame.lstrip("/"))
