"""Process settings that must be in place before NumPy, OpenCV or ROS load."""

import os

from ssle_common.resources import resource

MAX_FRAME_PIXELS = 50_000_000
KILTED_RCLPY = 9
# Kilted reads the first and complains of the second. Jazzy reads only the second.
DDS_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")


def dds_environment() -> dict[str, str]:
    """The variable that applies our Fast DDS profile; none if the user has set a profile."""
    if any(os.environ.get(name) for name in DDS_PROFILE_VARIABLES):
        return {}
    from importlib.metadata import version  # Slow to load, and only ROS processes need it.

    before_kilted = int(version("rclpy").split(".")[0]) < KILTED_RCLPY
    return {DDS_PROFILE_VARIABLES[before_kilted]: str(resource("config/fastdds.xml"))}


def prepare_process() -> None:
    defaults = {
        # Our matrices are tiny, and idle workers spin on a core that another node needs.
        "OPENBLAS_NUM_THREADS": "1",
        "OMP_WAIT_POLICY": "PASSIVE",
        # We report an unreadable file ourselves, in one line.
        "OPENCV_LOG_LEVEL": "SILENT",
        "OPENCV_FFMPEG_LOGLEVEL": "-8",
        "OPENCV_IO_MAX_IMAGE_PIXELS": str(MAX_FRAME_PIXELS),
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
