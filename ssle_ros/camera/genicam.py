"""A USB3 Vision or GigE Vision camera, through Aravis."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ssle_common.errors import InputError, WorkError
from ssle_ros.camera.pixels import unpack
from ssle_ros.camera.settings import FIRST_EXPOSURE_US, CameraSettings

BUFFERS, STALE_S = 8, 0.1
SWITCHED_OFF = {
    "ExposureAuto": "Off",
    "GainAuto": "Off",
    # Any of these shifts the boundary's edge or mirrors the stripes. Older models add a "d".
    **dict.fromkeys(("GammaEnable", "GammaEnabled", "LUTEnable", "ReverseX", "ReverseY"), False),
    **dict.fromkeys(("SharpeningEnable", "SharpnessEnabled"), False),
    "ChunkModeActive": False,  # The vendor's driver leaves it on.
}
"""Each is set where the camera has it."""


class CameraLost(WorkError):
    """It is absent, busy or silent. It may come back."""


@dataclass(frozen=True)
class Device:
    id: str
    serial: str
    model: str
    protocol: str

    def __str__(self) -> str:
        return f"{self.model} {self.serial} ({self.protocol})"


@dataclass(frozen=True)
class Capture:
    image: np.ndarray | None
    """uint8, or uint16 that fills its range. None if no fresh frame came whole."""
    camera_ns: int = 0
    arrival_ns: int = 0
    """Of the frame's first packet, on the monotonic clock."""
    number: int = 0
    """The camera's own count, whose gaps are the frames that we did not take."""
    arrived: int = 0
    incomplete: int = 0
    """Of those that arrived."""


@cache
def aravis() -> Any:
    try:
        import_module("gi").require_version("Aravis", "0.8")
    except (ImportError, ValueError) as error:
        raise WorkError(
            "a FLIR camera needs Aravis and PyGObject: "
            "`sudo apt install gir1.2-aravis-0.8 python3-gi`, or see docs/camera.md"
        ) from error
    return import_module("gi.repository.Aravis")


def find_devices() -> list[Device]:
    """Takes a second, in which GigE cameras may answer."""
    library = aravis()
    library.update_device_list()
    getters = ("id", "serial_nbr", "model", "protocol")
    return [
        Device(*(getattr(library, f"get_device_{name}")(index) for name in getters))
        for index in range(library.get_n_devices())
    ]


def choose_device(devices: list[Device], serial: str) -> Device:
    """The one with this serial number, or the only one."""
    found = ", ".join(map(str, devices))
    matches = [device for device in devices if serial in ("", device.serial)]
    if len({device.serial for device in matches}) > 1:
        raise InputError(f"choose a camera by its serial number: {found}")
    if not matches:
        which = f" with the serial number {serial}" if serial else ""
        raise CameraLost(f"no camera{which} is found" + (f"; there is {found}" if found else ""))
    return matches[0]


class Camera:
    """Its calls raise `CameraLost`, or `InputError` for a setting that it cannot take."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._stream: Any = None
        with self._calling():
            self._camera = aravis().Camera.new(device.id)
        self.exposure_us, self.rate_hz = FIRST_EXPOSURE_US, 0.0
        """As the camera has taken them."""
        self._settings: CameraSettings | None = None

    def apply(self, settings: CameraSettings) -> None:
        """Start streaming with these. Only a change of format or rate interrupts the frames."""
        before, self._settings = self._settings, None
        with self._calling():
            if restart := not (before and before.same_stream(settings)):
                self._stop()
                self._set_format(settings)
                # A long exposure caps the rate, and a high rate the exposure.
                self._camera.set_exposure_time(self._camera.get_exposure_time_bounds()[0])
                _check("rate_hz", settings.rate_hz, self._camera.get_frame_rate_bounds())
                self._camera.set_frame_rate(settings.rate_hz)
            _check("gain_db", settings.gain_db, self._camera.get_gain_bounds())
            self._camera.set_gain(settings.gain_db)
            if settings.exposure_us:
                _check("exposure_us", settings.exposure_us, self._camera.get_exposure_time_bounds())
            self.expose(settings.exposure_us or self.exposure_us, settings)
            if restart:
                self._start()
        self._settings = settings

    def expose(self, wanted_us: float, settings: CameraSettings) -> None:
        """As near to it as the camera and the settings allow."""
        with self._calling():
            least_us, most_us = self._camera.get_exposure_time_bounds()
            if not settings.exposure_us:
                most_us = min(most_us, settings.max_exposure_us, 0.9 * settings.period_us)
            self._camera.set_exposure_time(max(least_us, min(wanted_us, most_us)))
            self.exposure_us = self._camera.get_exposure_time()

    def newest(self, timeout_s: float) -> Capture:
        """Waits for a frame, and then empties the queue."""
        buffers = [self._stream.timeout_pop_buffer(round(timeout_s * 1e6))]
        while buffers[-1] is not None:
            buffers.append(self._stream.try_pop_buffer())
        buffers.pop()
        whole = [b for b in buffers if b.get_status() == aravis().BufferStatus.SUCCESS]
        capture = Capture(None, arrived=len(buffers), incomplete=len(buffers) - len(whole))
        # While we are held up the buffers fill, and then even the last of them grows old.
        age_ns = time.time_ns() - whole[-1].get_system_timestamp() if whole else 0
        if whole and age_ns < 1e9 * (STALE_S + 1 / self.rate_hz):
            capture = replace(
                capture,
                image=_image(whole[-1]),
                camera_ns=whole[-1].get_timestamp(),
                arrival_ns=time.monotonic_ns() - age_ns,
                number=whole[-1].get_frame_id(),
            )
        for buffer in buffers:
            self._stream.push_buffer(buffer)
        return capture

    def close(self) -> None:
        """Frees it for other programs. With a GigE camera that has gone, this takes seconds."""
        with suppress(CameraLost), self._calling():
            self._stop()
        self._stream = self._camera = None

    def _set_format(self, settings: CameraSettings) -> None:
        camera = self._camera
        for feature, value in SWITCHED_OFF.items():
            if camera.is_feature_available(feature):
                kind = "string" if isinstance(value, str) else "boolean"
                if getattr(camera, f"get_{kind}")(feature) != value:
                    getattr(camera, f"set_{kind}")(feature, value)
        if settings.pixel_format not in (
            formats := camera.dup_available_pixel_formats_as_strings()
        ):
            raise InputError(f"pixel_format: this camera offers {', '.join(formats)}")
        camera.set_pixel_format_from_string(settings.pixel_format)
        camera.set_acquisition_mode(aravis().AcquisitionMode.CONTINUOUS)
        for offset in ("OffsetX", "OffsetY"):
            camera.set_integer(offset, 0)
        binned = camera.is_binning_available()
        _check("binning", settings.binning, camera.get_y_binning_bounds() if binned else (1, 1))
        if binned:
            # Older models let the horizontal binning follow the vertical, and refuse to set it.
            camera.set_binning(-1, settings.binning)
            if camera.get_binning()[0] != settings.binning:
                camera.set_binning(settings.binning, -1)
        x, width = self._span("X", "Width", settings.roi_x, settings.roi_width, settings.binning)
        y, height = self._span("Y", "Height", settings.roi_y, settings.roi_height, settings.binning)
        camera.set_region(x, y, width, height)

    def _span(self, axis: str, size: str, start: int, length: int, binning: int) -> tuple[int, int]:
        """One side of the region in binned pixels, rounded down to the camera's steps."""
        least, most = self._camera.get_integer_bounds(size)
        start, length = start // binning, length // binning
        start -= start % self._camera.get_integer_increment(f"Offset{axis}")
        length = length or most - start
        if not least <= length <= most - start:
            raise InputError(
                f"roi_{axis.lower()} and roi_{size.lower()} must span at least {least * binning} "
                f"of the sensor's {most * binning} pixels, and stay on it"
            )
        return start, length - (length - least) % self._camera.get_integer_increment(size)

    def _start(self) -> None:
        library, camera = aravis(), self._camera
        if camera.is_gv_device():
            # A packet socket would need privileges, and listens to the whole interface.
            camera.gv_set_stream_options(library.GvStreamOption.PACKET_SOCKET_DISABLED)
        if camera.is_uv_device():  # The default, synchronous mode loses frames at high rates.
            camera.uv_set_usb_mode(library.UvUsbMode.ASYNC)
        self._stream, payload = camera.create_stream(None, None), camera.get_payload()
        if camera.is_gv_device():
            self._stream.set_property("socket-buffer", library.GvStreamSocketBuffer.FIXED)
            self._stream.set_property("socket-buffer-size", 4 * payload)
        for _ in range(BUFFERS):
            self._stream.push_buffer(library.Buffer.new_allocate(payload))
        self.rate_hz = camera.get_frame_rate()
        camera.start_acquisition()

    def _stop(self) -> None:
        """Also if we have not started it, which it may refuse: a crash leaves it streaming."""
        with suppress(*([] if self._stream else [CameraLost])), self._calling():
            self._camera.stop_acquisition()
        self._stream = None

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except import_module("gi.repository.GLib").Error as error:
            raise CameraLost(f"{self.device}: {error.message}") from error


def _image(buffer: Any) -> np.ndarray:
    layout = buffer.get_image_height(), buffer.get_image_width(), buffer.get_image_padding()[0]
    return unpack(buffer.get_data(), buffer.get_image_pixel_format(), *layout)


def _check(name: str, value: float, bounds: tuple[float, float]) -> None:
    if not bounds[0] <= value <= bounds[1]:
        raise InputError(f"{name} is {value:g}; this camera takes {bounds[0]:g} to {bounds[1]:g}")
