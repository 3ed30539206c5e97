"""The process's surroundings. It loads no NumPy, OpenCV or ROS, whose settings must come first."""

import ctypes
import os
import signal
import warnings
from pathlib import Path

from ssle_common.resources import resource

MAX_FRAME_PIXELS = 50_000_000
KILTED_RCLPY = 9
# Kilted reads the first and complains of the second. Jazzy reads only the second.
DDS_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
_LIBC = ctypes.CDLL(None)
_PR_SET_PDEATHSIG, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3


def dds_variable() -> str:
    """The one that names a Fast DDS profile for the installed ROS."""
    from importlib.metadata import version  # Slow to load, and only ROS processes need it.

    return DDS_PROFILE_VARIABLES[int(version("rclpy").split(".")[0]) < KILTED_RCLPY]


def dds_environment() -> dict[str, str]:
    """What applies our Fast DDS profile; nothing if the user has set a profile."""
    if any(os.environ.get(name) for name in DDS_PROFILE_VARIABLES):
        return {}
    return {dds_variable(): str(resource("config/fastdds.xml"))}


def end_with_parent() -> None:
    """Call in a child process: the kernel then stops it even if its parent is killed outright."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ssle")


def has_display() -> bool:
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def prepare_process() -> None:
    defaults = {
        # Our matrices are tiny, and idle workers spin on a core that another node needs.
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_WAIT_POLICY": "PASSIVE",
        # We report an unreadable file ourselves, in one line.
        "OPENCV_LOG_LEVEL": "SILENT",
        "OPENCV_FFMPEG_LOGLEVEL": "-8",
        # FFmpeg would patch a frame that was cut off with parts of the one before it.
        "OPENCV_FFMPEG_CAPTURE_OPTIONS": "fflags;+discardcorrupt",
        "OPENCV_IO_MAX_IMAGE_PIXELS": str(MAX_FRAME_PIXELS),
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    warnings.filterwarnings("ignore", module="PIL")
    # By default glibc returns each frame's buffers to the kernel, and faulting them in again takes
    # 3 ms a frame.
    _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
    _LIBC.mallopt(_M_TRIM_THRESHOLD, 64 * 2**20)
