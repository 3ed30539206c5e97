"""The reconstruction node: the newest frames in; one growing cloud and the camera's path out."""

import itertools
import os
import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger

from endovggt_ros.cloud_output import CloudOutput
from endovggt_ros.fusion.on_demand import OnDemand
from endovggt_ros.fusion.reconstructor import Reconstructor
from endovggt_ros.fusion.views import CroppedViews, Unusable, View, rectified_view
from ssle_common import names
from ssle_common.decoding import decode_message
from ssle_common.errors import InputError, WorkError
from ssle_common.frames import Frame, stamp_of
from ssle_common.rig import load_optics
from ssle_common.ros.inputs import FrameInput
from ssle_common.ros.node import SsleNode
from ssle_common.ros.tf_input import TransformInput


class ReconstructionNode(SsleNode):
    """A thread of the lowest priority does the work, always on the newest frame."""

    def __init__(self) -> None:
        super().__init__("endovggt")
        rig_name = self.setting("rig", "")
        self._optics = load_optics(rig_name) if rig_name else None
        self._base_frame = self.setting("base_frame", names.BASE_FRAME)
        self._save_folder = Path(self.setting("save_folder", "out/endovggt")).expanduser()
        checkpoint, backbone = self.setting("checkpoint", "shipped"), self.setting("backbone", "")
        network = checkpoint, backbone, self.setting("device", "auto"), self.threads_setting()
        depth_model = self.setting("depth_model", "")

        self._output, self._cropped = CloudOutput(self, self._base_frame), CroppedViews()
        self._arm = TransformInput(self) if self._optics else None
        self._newest: list[tuple[np.ndarray, Image]] = []
        self._arrived, self._working = threading.Event(), threading.Lock()
        self._reconstructor: Reconstructor | None = None
        self._problem: str | None = "the model is loading"
        self._stamp_ns = 0
        FrameInput(
            self, names.RECTIFIED_TOPIC if self._optics else names.RAW_IMAGE_TOPIC, self._on_frame
        )
        self.create_service(Trigger, "endovggt/reset", self._on_reset)
        self.create_service(Trigger, "endovggt/save", self._on_save)
        self.in_background(partial(self._work, network, depth_model))

    def _on_frame(self, image: np.ndarray, message: Image) -> str | None:
        self._newest[:] = [(image, message)]
        self._arrived.set()
        return self._problem

    def _work(self, network: tuple[str, str, str, int], depth_model: str) -> None:
        _yield_to_other_nodes()
        try:
            predictor = OnDemand(self._optics, *network)
        except WorkError as error:
            self._problem = self.health.idle_message = f"no reconstruction: {error}"
            self.get_logger().error(f"{self._problem}; the other nodes run on")
            return
        stripes = Path(depth_model) if depth_model else None
        self._reconstructor = reconstructor = Reconstructor(predictor, self._optics, True, stripes)
        self._problem = None
        while True:
            arrived = self._arrived.wait(0.2)
            self._arrived.clear()
            with self._working:
                if arrived and self._newest:
                    self._problem = self._add(reconstructor, *self._newest.pop())
                self._output.update(reconstructor.result)

    def _add(self, reconstructor: Reconstructor, image: np.ndarray, message: Image) -> str | None:
        stamp_ns = stamp_of(message) or self.get_clock().now().nanoseconds
        if stamp_ns < self._stamp_ns:
            self._reset(reconstructor)
            self.health.warn("time went backwards, so the map starts again")
        self._stamp_ns = stamp_ns
        try:
            outcome = reconstructor.add(self._view(image, message, stamp_ns))
        except (InputError, cv2.error, np.linalg.LinAlgError) as error:
            return f"a frame is left out: {' '.join(str(error).split())}"
        if outcome.ended:
            self.health.warn("the scene or the light has changed, so the map starts again")
        if outcome.keyframe and (part := reconstructor.part):
            self._output.changed()
            self.health.facts |= {
                "keyframes": str(len(part)),
                "scale": part.scale_source or "unknown",
            }
        if notice := reconstructor.part and reconstructor.part.notice:
            self.health.warn(notice)
        return "the view does not connect with the map" if reconstructor.lost else None

    def _view(self, image: np.ndarray, message: Image, stamp_ns: int) -> View:
        if not (self._optics and self._arm):
            frame = Frame(str(stamp_ns), partial(decode_message, message), stamp_ns)
            return self._cropped.view(frame, image, stamp_ns)
        view = rectified_view(str(stamp_ns), stamp_ns, image, self._optics.lens)
        if not view.field.any():
            return view
        if gap := self._arm.gap(self._base_frame, names.SCOPE_FRAME):
            if self._arm.frames() - {*names.OWN_FRAMES}:
                self.health.warn(f"the arm's poses are not used: {gap}")
            return view
        if (T := self._arm.await_pose(self._base_frame, names.SCOPE_FRAME, stamp_ns)) is None:
            raise Unusable(f"/tf has no pose in {self._base_frame} at its stamp")
        return replace(view, T_base_view=T)

    def _reset(self, reconstructor: Reconstructor) -> None:
        reconstructor.reset()
        self._newest.clear()
        self._output.changed()
        self.health.facts |= {"keyframes": "0", "scale": "unknown"}

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._working:
            if self._reconstructor:
                self._reset(self._reconstructor)
        response.success, response.message = True, "the map is empty"
        return response

    def _on_save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        with self._working:
            result = self._reconstructor and self._reconstructor.result()
        if not result or not len(result.points):
            response.message = "the map is empty"
            return response
        paths = (self._save_folder / f"cloud_{number:03d}.ply" for number in itertools.count())
        try:
            result.write(path := next(path for path in paths if not path.exists()))
            response.success, response.message = True, str(path.resolve())
        except (InputError, WorkError, OSError) as error:
            response.message = str(error)
        return response


def _yield_to_other_nodes() -> None:
    """For this thread, and those that it starts."""
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        # Linux may share the CPU between sessions first, and `ssle run` gives each node its own.
        if os.getsid(0) == os.getpid():
            Path("/proc/self/autogroup").write_text("19")
