"""`ssle calibrate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ssle_cli.commands import options
from ssle_cli.commands.options import (
    AngleJoint,
    AngleTopicName,
    Topic,
    metres,
    open_input,
)
from ssle_common.errors import InputError


class Model(StrEnum):
    auto = "auto"
    division = "division"
    brown = "brown"
    rational = "rational"
    fisheye = "fisheye"


def calibrate(
    board: options.BoardSize,
    square_mm: options.SquareMm,
    input_path: Annotated[
        Path | None,
        Argument(metavar="INPUT", help="Images, a video, a rosbag, or 'topic' for live."),
    ] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The rig file to write.")
    ] = Path("rig.yaml"),
    pattern: options.PatternName = None,
    dictionary: options.Dictionary = options.USUAL_DICTIONARY,
    marker_mm: options.MarkerMm = None,
    model: Annotated[Model, Option(help="Of the lens's distortion.")] = Model.auto,
    projector: Annotated[
        bool | None,
        Option(help="Calibrate it too. Default: if images are named X_board and X_stripes."),
    ] = None,
    range_mm: Annotated[
        tuple[float, float] | None,
        Option(metavar="NEAR FAR", help="The working range. Default: around the boards."),
    ] = None,
    view_angle_deg: Annotated[float, Option(min=-90, max=90, help="30 for a 30° scope.")] = 0,
    fixed: Annotated[bool, Option("--fixed", help="The scope never turns on its head.")] = False,
    topic: Topic = None,
    angle_topic: AngleTopicName = None,
    angle_joint: AngleJoint = "",
    page: Annotated[
        Path | None, Option("--print", metavar="FILE", help="Only write the board, as PDF or PNG.")
    ] = None,
) -> None:
    """Calibrate the lens, and the projector, from images of a board."""
    given, boards = options.boards_of(board, square_mm, pattern, dictionary, marker_mm)
    if page and not input_path:
        from ssle_calib_ros.calibration.printing import board_page
        from ssle_cli.progress import write_keeping

        return write_keeping(page, board_page(given, page))
    if page or not input_path:
        raise InputError("give either INPUT to calibrate from, or --print FILE for a board")
    if 0 < abs(view_angle_deg) < 2:
        raise InputError("--view-angle-deg is in degrees, such as 30, and not in radians")
    if fixed and angle_topic:
        raise InputError("--fixed says that the scope does not turn, so it takes no --angle-topic")
    from ssle_cli.work.calibrate import Job, run_calibration

    job = Job(boards, output, model.value, fixed, projector, metres(range_mm), view_angle_deg)
    return run_calibration(open_input(input_path, topic, angle_topic, angle_joint, True), job)
