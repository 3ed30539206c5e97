"""A live camera: its newest frames, its settings while it runs, and its return after a loss."""

import threading
import time
from concurrent.futures import Future
from queue import SimpleQueue

import numpy as np

from ssle_common.errors import InputError
from ssle_common.ros.node import SsleNode
from ssle_ros.camera.clock import CameraClock
from ssle_ros.camera.exposure import Meter
from ssle_ros.camera.feed import Feed
from ssle_ros.camera.genicam import Camera, CameraLost, aravis, choose_device, find_devices
from ssle_ros.camera.settings import CameraSettings

GRAB_S, RETRY_S, CLOSE_S = 0.1, 0.1, 0.8
FIRST_CONNECTION_S = 5.0
"""A camera that has not answered by then is a mistake, not a loss."""
SILENCE_S, SILENCE_FRAMES = 0.6, 3
METER_S, SETTLING_FRAMES = 0.1, 3


class FlirFeed(Feed):
    """Only the thread of `run` touches the camera."""

    def __init__(self, node: SsleNode) -> None:
        super().__init__(node)
        aravis()
        self._serial = node.setting("serial", "").strip()
        self._settings = node.live_settings(CameraSettings(), self._change)
        self._wishes: SimpleQueue[tuple[CameraSettings, Future[None]]] = SimpleQueue()
        self._streaming, self._stopping, self._released = (threading.Event() for _ in range(3))
        self._stamp_ns = self._incomplete = 0
        self._exposure_us: float | None = None
        self._to_meter: tuple[np.ndarray, float] | None = None
        """A frame and its exposure."""
        self._metered_us: float | None = None
        self._meter = Meter()
        node.every(METER_S, self._run_meter)

    def run(self) -> None:
        deadline_s = time.monotonic() + FIRST_CONNECTION_S
        try:
            while not self._stopping.is_set():
                try:
                    self._connect_and_stream()
                except (CameraLost, InputError) as error:
                    if self._exposure_us is None and isinstance(error, InputError):
                        raise
                    if self._exposure_us is None and time.monotonic() > deadline_s:
                        raise InputError(f"{error}; `ssle doctor` may say why") from error
                    self._report_loss(str(error))
                    self._stopping.wait(RETRY_S)
        finally:
            self._released.set()

    def close(self) -> None:
        self._stopping.set()
        self._released.wait(CLOSE_S)
        super().close()

    def _connect_and_stream(self) -> None:
        camera = Camera(choose_device(find_devices(), self._serial))
        try:
            camera.exposure_us = self._exposure_us or camera.exposure_us
            camera.apply(self._settings)
            # Another camera would have another calibration.
            self._serial = camera.device.serial
            self.node.health.facts["camera"] = str(camera.device)
            self._streaming.set()
            self._stream(camera)
        except CameraLost:
            # The search for it must not wait for this.
            threading.Thread(target=camera.close, daemon=True).start()
            raise
        except Exception:
            camera.close()
            raise
        finally:
            self._streaming.clear()
        camera.close()

    def _stream(self, camera: Camera) -> None:
        clock, health = CameraClock(), self.node.health
        heard_s, settled, number = time.monotonic(), 0, 0
        while not self._stopping.is_set():
            if self._adjust(camera):
                heard_s, settled = time.monotonic(), 0
            self._exposure_us = camera.exposure_us
            capture = camera.newest(GRAB_S)
            self._incomplete += capture.incomplete
            health.facts["incomplete"] = str(self._incomplete)
            if capture.incomplete:
                health.warn("frames arrive incomplete: check the cable and the buffers")
            if capture.arrived:
                heard_s = time.monotonic()
            elif time.monotonic() - heard_s > SILENCE_S + SILENCE_FRAMES / camera.rate_hz:
                raise CameraLost(f"{camera.device} has stopped sending frames")
            if capture.image is None:
                continue
            # A frame leaves the camera as its exposure ends, and shows the middle of it best.
            taken_ns = clock.host_ns(capture.camera_ns, capture.arrival_ns)
            taken_ns -= round(500 * camera.exposure_us)
            self.send_image(capture.image, self._stamp(taken_ns))
            dropped = max(0, capture.number - number - 1) if number else 0
            health.record((time.monotonic_ns() - taken_ns) / 1e9, dropped=dropped)
            health.observed = {"exposure_us": f"{camera.exposure_us:.0f}"}
            settled, number = settled + 1, capture.number
            if settled > SETTLING_FRAMES and not self._settings.exposure_us:
                self._to_meter = capture.image, camera.exposure_us

    def _stamp(self, taken_ns: int) -> int:
        """On ROS's clock. It goes back only if that clock does."""
        now_ns = self.now_ns()
        stamp_ns = max(0, now_ns - (time.monotonic_ns() - taken_ns))
        self._stamp_ns = min(max(stamp_ns, self._stamp_ns + 1), now_ns)
        return self._stamp_ns

    def _adjust(self, camera: Camera) -> bool:
        """Do what the user or the meter has asked for. True if anything was asked."""
        metered_us, self._metered_us = self._metered_us, None
        if not self._wishes.empty():
            self._grant(camera, *self._wishes.get())
        elif metered_us and not self._settings.exposure_us:
            camera.expose(metered_us, self._settings)
        else:
            return False
        self._to_meter = None
        return True

    def _grant(self, camera: Camera, wish: CameraSettings, answer: "Future[None]") -> None:
        if not answer.set_running_or_notify_cancel():
            return
        try:
            camera.apply(wish)
        except (InputError, CameraLost) as error:
            answer.set_exception(InputError(error))
            camera.apply(self._settings)
        else:
            self._settings = wish
            answer.set_result(None)

    def _change(self, wish: CameraSettings) -> None:
        """Only the camera can say whether it takes a value, so none is taken while it is away."""
        answer: Future[None] = Future()
        self._wishes.put((wish, answer))
        while not answer.done():
            if self._released.is_set() or (not self._streaming.is_set() and answer.cancel()):
                raise InputError("the camera is not connected")
            time.sleep(0.01)
        answer.result()

    def _run_meter(self) -> None:
        sample, self._to_meter = self._to_meter, None
        if sample and (factor := self._meter.factor(sample[0])) != 1:
            self._metered_us = sample[1] * factor

    def _report_loss(self, cause: str) -> None:
        self.node.health.idle_message = f"{cause}; reconnecting"
        self.node.health.fail(self.node.health.idle_message)
