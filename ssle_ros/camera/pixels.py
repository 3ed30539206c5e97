"""A GenICam buffer's bytes as an image."""

import numpy as np


def unpack(data: bytes, pixel_format: int, height: int, width: int, padding: int) -> np.ndarray:
    """Mono8 as uint8. Mono12p and Mono16 as uint16, with the bits at the top."""
    bits = pixel_format >> 16 & 0xFF  # As GenICam numbers its formats.
    row_bytes = width * bits // 8
    if bits == 12 and not padding:  # A row of odd width ends in the middle of a byte.
        return _from_12_bits(np.frombuffer(data, np.uint8), height * width).reshape(height, width)
    rows = np.frombuffer(data, np.uint8, height * (row_bytes + padding)).reshape(height, -1)
    rows = np.ascontiguousarray(rows[:, :row_bytes])
    if bits == 12:
        return _from_12_bits(rows.ravel(), height * width).reshape(height, width)
    return rows.view("<u2") if bits == 16 else rows


def _from_12_bits(data: np.ndarray, count: int) -> np.ndarray:
    """Two pixels in three bytes, the low bits first."""
    pixels = np.empty(count, np.uint16)
    first, second = (
        np.ndarray(len(pixels[n::2]), "<u2", data, offset=n, strides=(3,)) for n in (0, 1)
    )
    pixels[0::2], pixels[1::2] = first << 4, second & 0xFFF0
    return pixels
