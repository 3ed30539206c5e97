"""The one conversion from any pixel format to an 8-bit grey or RGB image."""

from typing import Any

import cv2
import numpy as np

from ssle_common.environment import MAX_FRAME_PIXELS
from ssle_common.errors import InputError

# ROS names a Bayer pattern by its first pixels and OpenCV by its second row, so the names differ.
_COLOR_LAYOUTS = {
    "mono": (1, None, cv2.COLOR_GRAY2RGB),
    "rgb": (3, cv2.COLOR_RGB2GRAY, None),
    "bgr": (3, cv2.COLOR_BGR2GRAY, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2GRAY, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2GRAY, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2GRAY, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2GRAY, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2GRAY, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2GRAY, cv2.COLOR_BayerGB2RGB),
}
_ENCODINGS = {
    f"{name}{bits}": (bits, *layout) for name, layout in _COLOR_LAYOUTS.items() for bits in (8, 16)
}
_ENCODINGS |= {
    "8UC1": _ENCODINGS["mono8"],
    "16UC1": _ENCODINGS["mono16"],
    "8UC3": _ENCODINGS["bgr8"],
    "8UC4": _ENCODINGS["bgra8"],
    **dict.fromkeys(("uyvy", "yuv422"), (8, 2, cv2.COLOR_YUV2GRAY_UYVY, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(
        ("yuyv", "yuv422_yuy2"), (8, 2, cv2.COLOR_YUV2GRAY_YUY2, cv2.COLOR_YUV2RGB_YUY2)
    ),
}
_LIMIT = f"the limit of {MAX_FRAME_PIXELS // 10**6} megapixels"
SENSOR_BITS = (8, 10, 12, 14, 16)


def decode_file(content: bytes | np.ndarray, color: bool = False) -> np.ndarray:
    """The bytes of an image file, as a `Decoder` gives them."""
    flags = cv2.IMREAD_COLOR if color else cv2.IMREAD_GRAYSCALE
    flags |= cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(
            f"not a readable image: it is damaged, of an unknown format, or over {_LIMIT}"
        )
    return to_8_bits(decode_bgr(image, color) if color else image)


def decode_bgr(image: np.ndarray, color: bool = False) -> np.ndarray:
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB if color else cv2.COLOR_BGR2GRAY)


def decode_message(message: Any, color: bool = False) -> np.ndarray:
    """An `Image` or a `CompressedImage`, from rclpy or from a bag, as a `Decoder` gives it."""
    if hasattr(message, "format"):
        return _decompress(message, color)
    if message.encoding not in _ENCODINGS:
        raise InputError(f"the image encoding {message.encoding!r} is not supported")
    bits, channels, to_grey, to_rgb = _ENCODINGS[message.encoding]
    height, width, step = message.height, message.width, message.step
    row_bytes = width * channels * bits // 8
    if not (height and width and step >= row_bytes and len(message.data) >= height * step):
        raise InputError(
            f"{len(message.data)} bytes at a step of {step} are no "
            f"{width}x{height} {message.encoding} image"
        )
    check_size(height, width)
    rows = np.frombuffer(message.data, np.uint8, height * step).reshape(height, step)
    image: np.ndarray = np.ascontiguousarray(rows[:, :row_bytes])
    if bits == 16:
        image = image.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16)
    if channels > 1:
        image = image.reshape(height, width, channels)
    return to_8_bits(_converted(image, to_rgb if color else to_grey))


def _decompress(message: Any, color: bool) -> np.ndarray:
    """image_transport's format is "ENCODING; CODEC compressed TARGET", if it converts to one."""
    encoding, _, how = message.format.partition(";")
    if "compressedDepth" in how:
        raise InputError("the topic holds compressed depth, not a camera's images")
    if how.rstrip().endswith("compressed") and encoding in _ENCODINGS:
        *_, to_grey, to_rgb = _ENCODINGS[encoding]
        if encoding.startswith("bayer"):
            return _converted(decode_file(message.data), to_rgb if color else to_grey)
        if encoding.startswith("rgb"):  # The codec took it for BGR.
            return decode_bgr(decode_file(message.data, color=True), color)
    return decode_file(message.data, color)


def _converted(image: np.ndarray, conversion: int | None) -> np.ndarray:
    try:
        return image if conversion is None else cv2.cvtColor(image, conversion)
    except cv2.error as error:
        raise InputError("the image's size does not suit its encoding") from error


def check_size(height: float, width: float, where: str = "") -> None:
    if height * width > MAX_FRAME_PIXELS:
        raise InputError(f"{where}the image is over {_LIMIT}")


def to_8_bits(image: np.ndarray) -> np.ndarray:
    """Nothing says how many of 16 bits are in use, and 10 or 12 must not be left dark."""
    check_size(*image.shape[:2])
    if image.dtype == np.uint8:
        return image
    if image.dtype != np.uint16:
        raise InputError(f"the image holds {image.dtype}; only 8 and 16 bit images are supported")
    sample = image[::4, ::4]
    # However dark, it fills all 16 if its bits are at the top, or are 8 that were repeated.
    if not ((sample & 0xF).any() and (sample % 257).any()):
        return cv2.convertScaleAbs(image, alpha=1 / 257)
    # The percentile keeps a hot pixel from darkening the whole frame.
    brightest = np.percentile(sample, 99.9)
    bits = next(bits for bits in SENSOR_BITS if brightest < 2**bits)
    return cv2.convertScaleAbs(image, alpha=255 / (2**bits - 1))
