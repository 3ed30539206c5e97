"""Checks of where the frames and the arm's poses come from."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from itertools import islice

import numpy as np

from ssle_cli.doctor.finding import Finding
from ssle_common import names
from ssle_common.bags.robot_log import RobotLog
from ssle_common.errors import InputError, WorkError
from ssle_common.frames import FrameSource
from ssle_common.robot.arm import RecordedTree
from ssle_common.robot.transforms import TransformTree
from ssle_ros.camera.exposure import Meter
from ssle_ros.camera.genicam import Camera, choose_device, find_devices
from ssle_ros.camera.settings import CameraSettings

LISTENING_S, ENOUGH_S = 5.0, 1.5
"""DDS may take seconds to find the other nodes. Once frames come, TF gets a moment too."""
METERING_FRAMES, FRAMES_A_STEP = 40, 4
_ATTACH = "give the launch file handeye:=FILE, from `ssle handeye`"


class Inputs:
    """Looks at a recording if there is one, else at the running graph, else at the camera."""

    def __init__(self, base_frame: str) -> None:
        self.image: np.ndarray | None = None
        self._base_frame = base_frame
        self._tree: TransformTree | None = None
        self._stamps_ns: list[int] = []

    def check_camera(
        self, source: FrameSource | None, topic: str | None, serial: str
    ) -> Iterator[Finding]:
        if source:
            yield self._read(source)
        elif find_spec("rclpy") and self._listen(topic):
            yield Finding("ok", f"frames come on {_topic(topic)}")
        elif topic:
            yield Finding(
                "FAIL",
                f"no frames come on {_topic(topic)}",
                "check its driver, the name, and ROS_DOMAIN_ID",
            )
        else:
            yield self._grab(serial)

    def check_tf(self) -> Iterator[Finding]:
        tree, base = self._tree, self._base_frame
        if tree is None or not tree.frames() - {*names.OWN_FRAMES}:
            yield Finding("skip", "no arm is on /tf" if tree else "there is no /tf to read")
            return
        mounts = [
            link
            for link in names.MOUNT_LINKS.values()
            if tree.parent(link) not in (None, *names.OWN_FRAMES)
        ]
        if base not in tree.frames():
            yield Finding(
                "FAIL",
                f"no transform names {base}",
                "give --base-frame, or start robot_state_publisher",
            )
        elif tree.contested & {*names.OWN_FRAMES}:
            frame = min(tree.contested & {*names.OWN_FRAMES})
            fix = "give the tracker the mount of the robot's description, and publish it only once"
            yield Finding("FAIL", f"{frame} has two parents", fix)
        elif not mounts:
            yield Finding("FAIL", "no transform puts the scope on the arm", _ATTACH)
        elif gap := tree.gap(base, mounts[0]):
            yield Finding(
                "FAIL",
                gap,
                "start robot_state_publisher, and check the frames in the hand-eye file",
            )
        elif self._stamps_ns and all(
            tree.lookup(base, mounts[0], t) is None for t in self._stamps_ns
        ):
            fix = "synchronise the hosts' clocks, and give all nodes the same use_sim_time"
            yield Finding("FAIL", "the arm's poses do not cover the images' stamps", fix)
        else:
            chain = tree.chain(mounts[0])
            yield Finding("ok", f"{base} connects with {chain[0]}, through {chain[1]}")

    def _read(self, source: FrameSource) -> Finding:
        frames = list(islice(source.frames(), FRAMES_A_STEP))
        if source.bag:
            self._stamps_ns = [frame.stamp_ns or 0 for frame in frames]
            self._tree = tree = RecordedTree(RobotLog(source.bag))
            tree.read_past(self._stamps_ns[-1], [names.TOOL_FRAME, *names.OWN_FRAMES])
        self.image = frames[0].load()
        return Finding("ok", "{0} holds frames of {2}x{1}".format(source.path, *self.image.shape))

    def _listen(self, topic: str | None) -> bool:
        from ssle_cli.work.live_node import listening
        from ssle_common.ros.messages import HAS_TF

        with listening(topic, None) as listener:
            self._tree = listener.transforms if HAS_TF else None
            first_s = math.inf
            for frame in listener.frames(LISTENING_S):
                first_s = min(first_s, time.monotonic())
                if time.monotonic() > first_s + ENOUGH_S:
                    break
                self.image = frame.load()
                self._stamps_ns.append(frame.stamp_ns or 0)
        return bool(self._stamps_ns)

    def _grab(self, serial: str) -> Finding:
        """With the camera node's own settings and metering."""
        devices, settings, meter = find_devices(), CameraSettings(), Meter()
        incomplete = 0
        try:
            with closing(Camera(choose_device(devices, serial))) as camera:
                camera.apply(settings)
                for index in range(METERING_FRAMES):
                    capture = camera.newest(0.1)
                    incomplete += capture.incomplete
                    if capture.image is not None and index % FRAMES_A_STEP == 0:
                        self.image = capture.image
                        camera.expose(camera.exposure_us * meter.factor(self.image), settings)
        except InputError as error:
            return Finding("FAIL", str(error))
        except WorkError as error:
            fix = "check its cable, and a GigE camera's subnet; close other programs that use it"
            return Finding("FAIL", str(error), fix)
        if self.image is None or incomplete:
            seen = f"{camera.device} sent {'incomplete' if incomplete else 'no'} frames"
            return Finding("FAIL", seen, "check the cable, the firewall, and the buffers below")
        return Finding(
            "ok", f"{camera.device} streams, at an exposure of {camera.exposure_us:.0f} µs"
        )


def _topic(given: str | None) -> str:
    return names.absolute_topic(given) if given else names.full_topic(names.RAW_IMAGE_TOPIC)
