"""Our camera settings as parameters of the vendor's `spinnaker_camera_driver`."""

from dataclasses import fields

from ssle_common.errors import InputError
from ssle_common.names import CAMERA_FRAME
from ssle_common.resources import resource
from ssle_common.ros.parameters import Parameters
from ssle_ros.camera.settings import FIRST_EXPOSURE_US, CameraSettings


def spinnaker_parameters(camera: Parameters) -> Parameters:
    """From the camera node's. The driver cannot meter inside the boundary, so exposure is fixed."""
    if not camera["serial"]:
        raise InputError("spinnaker_camera_driver needs the camera's serial number: give serial:=")
    given = CameraSettings(**{field.name: camera[field.name] for field in fields(CameraSettings)})  # type: ignore[arg-type]
    if given.pixel_format == "Mono12p":
        raise InputError("spinnaker_camera_driver does not unpack Mono12p: use Mono8 or Mono16")
    sizes = {"image_width": given.roi_width, "image_height": given.roi_height}
    return {
        "parameter_file": str(resource("config/spinnaker.yaml")),
        "serial_number": str(camera["serial"]),
        "frame_id": CAMERA_FRAME,
        "pixel_format": given.pixel_format,
        **dict.fromkeys(("reset_offset_x", "reset_offset_y"), 0),
        **dict.fromkeys(("binning_x", "binning_y"), given.binning),
        **{name: size // given.binning for name, size in sizes.items() if size},
        "offset_x": given.roi_x // given.binning,
        "offset_y": given.roi_y // given.binning,
        **dict.fromkeys(("gain_auto", "exposure_auto", "trigger_mode"), "Off"),
        "gain": float(given.gain_db),
        "gamma_enable": False,
        "exposure_time": float(given.exposure_us or FIRST_EXPOSURE_US),
        "frame_rate_enable": True,
        "frame_rate": float(given.rate_hz),
        # Together these stamp a frame by the camera's clock, and not by its arrival.
        **dict.fromkeys(("adjust_timestamp", "chunk_mode_active", "chunk_enable_timestamp"), True),
        "chunk_selector_timestamp": "Timestamp",
    }
