"""Aravis's fake GigE camera on loopback, made to resemble a Blackfly S and to show an image.

`python fake_camera.py SERIAL [--image FILE] [--lost SHARE]`. The picture follows the exposure and
the region, and is upside down in brightness while gamma or the camera's own exposure is on.
"""

import argparse
import ctypes
import functools
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager

import cv2
import numpy as np

FULL_EXPOSURE_US = 4000
MONO12P = 0x010C0047
GAMMA, AUTO_EXPOSURE = 0x500, 0x504
SENSOR_WIDTH, SENSOR_HEIGHT, WIDTH, HEIGHT, X, Y = 0x11C, 0x118, 0x100, 0x104, 0x130, 0x134
REGISTER = """<IntReg Name="{0}Register"><Address>{1}</Address><Length>4</Length>
<AccessMode>RW</AccessMode><pPort>Device</pPort><Sign>Unsigned</Sign>
<Endianess>BigEndian</Endianess></IntReg>"""
FEATURES = f"""
<Boolean Name="GammaEnable"><pValue>GammaRegister</pValue><OnValue>1</OnValue>
<OffValue>0</OffValue></Boolean>{REGISTER.format("Gamma", GAMMA)}
<Enumeration Name="ExposureAuto"><EnumEntry Name="Off"><Value>0</Value></EnumEntry>
<EnumEntry Name="Continuous"><Value>1</Value></EnumEntry><pValue>AutoRegister</pValue>
</Enumeration>{REGISTER.format("Auto", AUTO_EXPOSURE)}"""


@contextmanager
def fake_camera(serial, *options):
    command = [sys.executable, __file__, serial, *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def pack_12_bits(levels):
    """As the pixel format's definition has it, bit by bit."""
    bits = levels.reshape(-1, 1) >> np.arange(12, dtype=np.uint16) & 1
    return np.packbits(bits.astype(np.uint8), bitorder="little")


def serve(serial, image, lost):
    arv, gobject = ctypes.CDLL("libaravis-0.8.so.0"), ctypes.CDLL("libgobject-2.0.so.0")
    pointer, word = ctypes.c_void_p, ctypes.c_uint32

    def call(name, *arguments):
        function = getattr(arv, f"arv_{name}")
        function.restype = pointer
        return pointer(function(*arguments))

    def read(address):
        call("fake_camera_read_register", camera, address, ctypes.byref(value := word()))
        return value.value

    @functools.lru_cache(2)
    def picture(exposure_us, bits, x, y, width, height, spoilt):
        share = (
            image[y : y + height, x : x + width] * (exposure_us / FULL_EXPOSURE_US / 255)
        ).clip(0, 1)
        levels = ((1 - share if spoilt else share) * (2**bits - 1)).round().astype(np.uint16)
        return (pack_12_bits(levels) if bits == 12 else levels.astype(f"<u{bits // 8}")).tobytes()

    @ctypes.CFUNCTYPE(None, pointer, pointer, word, word, word)
    def fill(buffer, _, exposure_us, _gain, pixel_format):
        region, spoilt = map(read, (X, Y, WIDTH, HEIGHT)), read(GAMMA) or read(AUTO_EXPOSURE)
        content = picture(exposure_us, pixel_format >> 16 & 0xFF, *region, spoilt)
        ctypes.memmove(call("buffer_get_data", pointer(buffer), None), content, len(content))

    stock = call(
        "fake_camera_get_genicam_xml",
        call("fake_camera_new", b"0"),
        ctypes.byref(size := ctypes.c_size_t()),
    )
    xml = ctypes.string_at(stock, size.value).decode()
    packed = f'<EnumEntry Name="Mono12p"><Value>{MONO12P}</Value></EnumEntry>'
    xml = xml.replace('<EnumEntry Name="Mono16"', packed + '<EnumEntry Name="Mono16"')
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(xml.replace("</RegisterDescription>", FEATURES + "</RegisterDescription>"))
        file.flush()
        server = call("gv_fake_camera_new_full", b"127.0.0.1", serial.encode(), file.name.encode())
    gobject.g_object_set(server, b"gvsp-lost-ratio", ctypes.c_double(lost), None)
    camera = call("gv_fake_camera_get_fake_camera", server)
    registers = {
        GAMMA: 1,
        AUTO_EXPOSURE: 1,
        SENSOR_HEIGHT: len(image),
        SENSOR_WIDTH: image.shape[1],
    }
    for address, value in registers.items():
        call("fake_camera_write_register", camera, address, value)
    call("fake_camera_set_fill_pattern", camera, fill, None)
    print("ready", flush=True)
    signal.pause()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("serial")
    parser.add_argument("--image")
    parser.add_argument("--lost", type=float, default=0)
    given = parser.parse_args()
    ramp = np.tile(np.arange(256, dtype=np.uint8), (128, 1))
    serve(given.serial, cv2.imread(given.image, 0) if given.image else ramp, given.lost)
