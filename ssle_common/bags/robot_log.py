"""The robot's part of a bag: its transforms and joint states, without those that we recorded."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Self

from ssle_common import names
from ssle_common.bags.reader import JOINT_STATE, TF_MESSAGE, Bag, Recorded
from ssle_common.errors import InputError
from ssle_common.robot import ur5
from ssle_common.robot.links import Transform
from ssle_common.ros import records

LOOK_AHEAD_NS = 20_000_000
"""A frame's pose lies between two samples, of which the later is recorded after the frame."""
SEARCHED_MESSAGES = 500


class RobotLog:
    """`without_mount` leaves out the link from the arm to the scope, for a newer calibration."""

    def __init__(self, bag: Bag, without_mount: bool = False) -> None:
        self._bag, self._without_mount = bag, without_mount
        tf_topics = bag.topics(TF_MESSAGE).keys()
        self._tf_topic = tf_topics & {names.TF_TOPIC}
        self.joint_topics = bag.topics(JOINT_STATE).keys() - {names.full_topic(names.ROLL_TOPIC)}
        recorded = (self._foreign(r) for r in bag.read(tf_topics & {names.STATIC_TF_TOPIC}))
        static = [t for transforms in recorded for t in transforms]
        self.static = [*{t.child_frame_id: t for t in (*self._ur_links(static), *static)}.values()]
        """Each `TransformStamped` of `/tf_static`, wherever in the bag it lies."""

    @classmethod
    def for_mount(cls, bag: Bag, mount: Transform | None) -> Self:
        """A hand-eye file must put the scope on a link of the bag's arm. Raises `InputError`."""
        log = cls(bag, without_mount=bool(mount))
        known = (*log.static, *islice(log.transforms(), SEARCHED_MESSAGES)) if mount else ()
        frames = {name.lstrip("/") for t in known for name in (t.header.frame_id, t.child_frame_id)}
        if mount and frames and mount.parent not in frames:
            cause = f"its /tf has no {mount.parent}, which the hand-eye file names"
            raise InputError(f"{bag.path}: {cause}")
        return log

    @property
    def held(self) -> str | None:
        """What the arm holds, `head` or `scope`, if the bag says so."""
        children = {transform.child_frame_id for transform in self.static}
        return next((part for part, link in names.MOUNT_LINKS.items() if link in children), None)

    def transforms(self) -> Iterator[Any]:
        """Each `TransformStamped` of `/tf`."""
        for recorded in self._bag.read(self._tf_topic):
            yield from self._foreign(recorded)

    def playback(self, start_s: float = 0.0) -> "Playback":
        def messages() -> Iterator[Recorded]:
            for recorded in self._bag.read(self._tf_topic | self.joint_topics, start_s):
                if recorded.topic != names.TF_TOPIC:
                    yield recorded
                elif transforms := self._foreign(recorded):
                    yield replace(recorded, message=records.TFMessage(transforms))

        return Playback(messages())

    def _foreign(self, recorded: Recorded) -> list[Any]:
        return [
            t
            for t in recorded.message.transforms
            if t.child_frame_id not in names.OWN_FRAMES
            or not (self._without_mount or t.header.frame_id in names.OWN_FRAMES)
        ]

    def _ur_links(self, static: list[Any]) -> list[Any]:
        """For a recording of a Universal Robots arm that missed its `/tf_static`."""
        if any(t.child_frame_id.endswith(ur5.LINKS[0]) for t in static):
            return []
        parents = (t.header.frame_id for t in islice(self.transforms(), SEARCHED_MESSAGES))
        root = next((parent for parent in parents if parent.endswith(ur5.LINKS[0])), None)
        if root is None:
            return []
        return records.tf(ur5.fixed_links(root.removesuffix(ur5.LINKS[0]))).transforms


class Playback:
    """Hands out the robot's messages in step with the frames."""

    def __init__(self, messages: Iterator[Recorded]) -> None:
        self._messages, self._next = messages, next(messages, None)

    def before(self, frame_recorded_ns: int) -> Iterator[Recorded]:
        while self._next and self._next.time_ns <= frame_recorded_ns + LOOK_AHEAD_NS:
            yield self._next
            self._next = next(self._messages, None)
