"""Frames, whatever they come from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    from ssle_common.bags.reader import Bag


class Decoder(Protocol):
    def __call__(self, color: bool = False) -> np.ndarray:
        """uint8 `(height, width)`, or with `color` RGB `(height, width, 3)`."""
        ...


@dataclass(frozen=True)
class Frame:
    name: str
    """An image's file name, or the frame's number in a video or bag."""
    load: Decoder
    """Raises `InputError`, and later frames may still load."""
    stamp_ns: int | None = None
    """The capture time, where the input records one."""
    encoder_rad: float | None = None
    """The position of the roll's encoder at that time, where one was asked for."""
    recorded_ns: int | None = None
    """When a bag's recorder received it."""


@dataclass(frozen=True)
class AngleTopic:
    """Where a bag or a running robot gives the position of the roll's encoder."""

    name: str
    joint: str = ""


@dataclass(frozen=True)
class FrameSource:
    path: Path
    frames: Callable[..., Iterator[Frame]]
    """Each call starts again from the first frame. A bag's also takes the seconds to skip."""
    count: int | None
    is_sequence: bool
    """False for image files, which may be unrelated."""
    rate_hz: float | None = None
    is_live: bool = False
    bag: "Bag | None" = None
    notice: str | None = None
    """What the user should know of it."""


def stamp_of(message: Any) -> int:
    """Of a message with a header, from rclpy or from a bag, in nanoseconds."""
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def frame_name(index: int) -> str:
    return f"{index:06d}"
