"""The options that several commands share."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ssle_common.errors import InputError, WorkError

if TYPE_CHECKING:
    from ssle_common.frames import FrameSource

RECONSTRUCT_MODULES = ("torch", "safetensors", "huggingface_hub")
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


def open_input(
    path: Path,
    topic: str | None,
    angle_topic: str | None,
    angle_joint: str,
    may_be_live: bool = False,
) -> "FrameSource":
    from ssle_common.frames import AngleTopic, FrameSource
    from ssle_common.sources import open_source

    if angle_joint and not angle_topic:
        raise InputError("--angle-joint needs --angle-topic")
    angles = AngleTopic(angle_topic, angle_joint) if angle_topic else None
    if not (may_be_live and path == Path("topic")):
        return open_source(path, topic, angles)
    need("ros", "rclpy")
    from ssle_cli.live_node import live_frames

    return FrameSource(path, lambda: live_frames(topic, angles), None, True, is_live=True)


def given(**values: object) -> dict:
    return {key: value for key, value in values.items() if value is not None}


def metres(range_mm: tuple[float, float] | None) -> tuple[float, float] | None:
    if range_mm and not 10 <= range_mm[0] < range_mm[1] <= 1000:
        raise InputError("--range-mm must be NEAR FAR, rising, from 10 to 1000 millimetres")
    return (range_mm[0] / 1000, range_mm[1] / 1000) if range_mm else None


def need(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise WorkError(
                f"this command needs {module}: run `make setup`, or `pip install '.[{extra}]'`"
            )
