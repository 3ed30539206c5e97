"""Checks of the computer: USB, DDS and the kernel's buffers."""

import os
import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from ssle_cli.doctor.finding import Finding
from ssle_common.environment import DDS_PROFILE_VARIABLES, dds_variable
from ssle_common.resources import resource

FLIR_VENDOR = "1e10"
MIN_USB_MIB, USB3_MBIT = 256, 5000
MIN_SEGMENT_BYTES, MIN_SHARED_BYTES, MIN_SOCKET_BYTES = 16 * 2**20, 6 * 64 * 2**20, 4 * 2**20


def check_usb(root: Path = Path("/")) -> Iterator[Finding]:
    limit = root / "sys/module/usbcore/parameters/usbfs_memory_mb"
    if not limit.exists():
        yield Finding("skip", "this system has no USB")
        return
    vendors = (root / "sys/bus/usb/devices").glob("*/idVendor")
    cameras = [file.parent for file in vendors if file.read_text().strip() == FLIR_VENDOR]
    if 0 < (size_mib := int(limit.read_text())) < MIN_USB_MIB:
        yield Finding(
            "FAIL" if cameras else "warn",
            f"the USB buffer is {size_mib} MiB, so a USB camera's frames come incomplete",
            "echo 1000 | sudo tee /sys/module/usbcore/parameters/usbfs_memory_mb; "
            "to keep it, boot with usbcore.usbfs_memory_mb=1000",
        )
    else:
        yield Finding("ok", f"the USB buffer is {f'{size_mib} MiB' if size_mib else 'unlimited'}")
    for camera in cameras:
        speed, bus, number = (
            float((camera / n).read_text()) for n in ("speed", "busnum", "devnum")
        )
        if speed < USB3_MBIT:
            yield Finding(
                "FAIL", f"a FLIR camera runs at {speed:g} Mbit/s", "use a USB 3 port and cable"
            )
        if not os.access(root / f"dev/bus/usb/{bus:03.0f}/{number:03.0f}", os.W_OK):
            yield Finding(
                "FAIL",
                "this user may not open the FLIR camera",
                "install the udev rule of docs/camera.md",
            )


def check_dds(root: Path = Path("/")) -> Iterator[Finding]:
    if not find_spec("rclpy"):
        yield Finding("warn", "no ROS, so no node can run", "source ROS, or pip install '.[ros]'")
        return
    if "fastrtps" not in (middleware := os.environ.get("RMW_IMPLEMENTATION") or "fastrtps"):
        fix = "unset RMW_IMPLEMENTATION, or tune it for large messages"
        yield Finding("warn", f"our profile does not apply to {middleware}", fix)
    else:
        yield _check_profile()
    if (free := shutil.disk_usage(root / "dev/shm").free) < MIN_SHARED_BYTES:
        seen = f"/dev/shm has {free >> 20} MiB free, and each node takes 64"
        yield Finding("FAIL", seen, "in Docker give --shm-size 1g; else run `fastdds shm clean`")
    limits = (root / f"proc/sys/net/core/{name}" for name in ("rmem_max", "wmem_max"))
    if any(file.exists() and int(file.read_text()) < MIN_SOCKET_BYTES for file in limits):
        yield Finding(
            "warn",
            "the sockets' buffers are too small for frames from a GigE camera or another host",
            "sudo sysctl -w net.core.rmem_max=8388608 net.core.wmem_max=8388608",
        )


def _check_profile() -> Finding:
    variable, profile = dds_variable(), str(resource("config/fastdds.xml"))
    ours = f"export {variable}={profile}"
    given = {name: path for name in DDS_PROFILE_VARIABLES if (path := os.environ.get(name))}
    if given in ({}, {variable: profile}):
        return Finding("ok", f"the nodes apply our profile; for other programs: {ours}")
    # Each distribution still reads the variable of those before it.
    read = DDS_PROFILE_VARIABLES[DDS_PROFILE_VARIABLES.index(variable) :]
    if not (path := next((given[name] for name in read if name in given), None)):
        return Finding("FAIL", f"this ROS ignores {', '.join(given)}", ours)
    try:
        sizes = [
            int(size.text or 0) for size in ElementTree.parse(path).findall(".//{*}segment_size")
        ]
    except (OSError, ElementTree.ParseError, ValueError) as error:
        return Finding("FAIL", f"your profile {path} cannot be read: {error}", ours)
    if max(sizes, default=0) < MIN_SEGMENT_BYTES:
        return Finding("warn", f"your profile {path} has no shared memory for large frames", ours)
    return Finding("ok", f"your profile {path} has room for large frames")
