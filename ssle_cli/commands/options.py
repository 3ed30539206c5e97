"""The options that several commands share."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ssle_common.errors import InputError
from ssle_common.extras import need
from ssle_ros.depth.backends.backend import AUTO, BACKENDS

if TYPE_CHECKING:
    from ssle_calib_ros.calibration.board import Board
    from ssle_common.frames import AngleTopic, FrameSource


class Pattern(StrEnum):
    chessboard = "chessboard"
    charuco = "charuco"
    dots = "dots"
    asymmetric_dots = "asymmetric-dots"


class Held(StrEnum):
    head = "head"
    scope = "scope"


class Storage(StrEnum):
    mcap = "mcap"
    sqlite3 = "sqlite3"


LIVE, USUAL_DICTIONARY = Path("topic"), "4X4_250"
Input = Annotated[
    Path, Argument(metavar="INPUT", help="An image, a folder of images, a video or a rosbag.")
]
LiveInput = Annotated[
    Path,
    Argument(metavar="INPUT", help="A folder of images, a video, a rosbag, or 'topic' for live."),
]
Output = Annotated[Path, Option("--output", "-o", metavar="DIR", help="Where to write.")]
OutputFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")]
Device = Annotated[str, Option(help="A torch device, such as 'cpu' or 'cuda', or 'auto'.")]
RigName = Annotated[str | None, Option("--rig", metavar="FILE", help="A rig file, or 'reference'.")]
Topic = Annotated[str | None, Option(help="The image topic: live, or in a bag with several.")]
Seed = Annotated[int, Option(min=0, max=2**31 - 1, help="Picks the simulated scene.")]
Steps = Annotated[int | None, Option(min=1, help="In place of the config's length.")]
Minutes = Annotated[float | None, Option(help="Squeeze the schedule into this time.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
AngleTopicName = Annotated[
    str | None, Option(help="A JointState topic with the scope's roll, for where no notch shows.")
]
AngleJoint = Annotated[str, Option(help="Its joint, if it has several.", show_default=False)]
BoardSize = Annotated[
    str, Option(metavar="CxR", help="Inner corners or dots: those in a row, then the rows.")
]
SquareMm = Annotated[
    float, Option(help="Between corners or dots. In an asymmetric grid, between its rows.")
]
PatternName = Annotated[Pattern | None, Option(help="Default: whichever is found.")]
Dictionary = Annotated[str, Option(help="Of a ChArUco board's markers.")]
MarkerMm = Annotated[float | None, Option(help="Their side. Default: 3/4 square.")]
Serial = Annotated[str, Option(help="The camera's, if there are several.", show_default=False)]
HandEye = Annotated[
    str | None, Option(metavar="FILE", help="From `ssle handeye`: puts the scope on the arm.")
]
BackendName = Annotated[
    str | None, Option(metavar="NAME", help=f"For depth: {', '.join((AUTO, *BACKENDS))}.")
]
Backbone = Annotated[
    str,
    Option(metavar="FOLDER", help="The frozen weights, if not from the hub.", show_default=False),
]
View = Annotated[bool, Option("--view", help="Show the topics in Rerun.")]


def open_input(
    path: Path,
    topic: str | None,
    angle_topic: str | None,
    angle_joint: str,
    may_be_live: bool = False,
) -> "FrameSource":
    from ssle_common.frames import FrameSource
    from ssle_common.sources import open_source

    angles = angles_of(angle_topic, angle_joint)
    if not (may_be_live and path == LIVE):
        if (source := open_source(path, topic, angles)).notice:
            print(source.notice, file=sys.stderr)
        return source
    need("ros")
    from ssle_cli.work.live_node import live_frames

    return FrameSource(path, lambda: live_frames(topic, angles), None, True, is_live=True)


def angles_of(topic: str | None, joint: str) -> "AngleTopic | None":
    from ssle_common.frames import AngleTopic

    if joint and not topic:
        raise InputError("--angle-joint needs --angle-topic")
    return AngleTopic(topic, joint) if topic else None


def boards_of(
    size: str, square_mm: float, pattern: Pattern | None, dictionary: str, marker_mm: float | None
) -> "tuple[Board, list[Board]]":
    """The board as given, and all that the user could mean by it."""
    from ssle_calib_ros.calibration.board import Board, parse_size

    share = marker_mm / square_mm if marker_mm is not None and square_mm else 0.75
    kind = pattern or (Pattern.chessboard if marker_mm is None else Pattern.charuco)
    board = Board(*parse_size(size), square_mm / 1000, kind.value, dictionary, share)
    return board, list(board.variants(any_pattern=kind is Pattern.chessboard and not pattern))


def given(**values: object) -> dict:
    return {key: value for key, value in values.items() if value is not None}


def metres(range_mm: tuple[float, float] | None) -> tuple[float, float] | None:
    if range_mm and not 10 <= range_mm[0] < range_mm[1] <= 1000:
        raise InputError("--range-mm must be NEAR FAR, rising, from 10 to 1000 millimetres")
    return (range_mm[0] / 1000, range_mm[1] / 1000) if range_mm else None
