"""Process settings that must be in place before NumPy, OpenCV or ROS load."""

import os

from ssle_common.resources import resource

MAX_FRAME_PIXELS = 50_000_000
# Kilted reads the first, and Jazzy only the second.
DDS_PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")


def dds_environment() -> dict[str, str]:
    """The variables that apply our Fast DDS profile; none if the user has set a profile."""
    if any(os.environ.get(name) for name in DDS_PROFILE_VARIABLES):
        return {}
    return dict.fromkeys(DDS_PROFILE_VARIABLES, str(resource("config/fastdds.xml")))


def prepare_process() -> None:
    os.environ.update(dds_environment())
    defaults = {
        # Our matrices are tiny, and idle BLAS workers spin on a core that another node needs.
        "OPENBLAS_NUM_THREADS": "1",
        # We report an unreadable file ourselves, in one line.
        "OPENCV_LOG_LEVEL": "SILENT",
        "OPENCV_FFMPEG_LOGLEVEL": "-8",
        "OPENCV_IO_MAX_IMAGE_PIXELS": str(MAX_FRAME_PIXELS),
    }
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
