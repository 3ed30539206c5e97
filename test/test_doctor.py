"""Each fault that `ssle doctor` is to name, with its fix."""

import cv2
import numpy as np
import pytest
from helpers import ssle
from rides import bag_of

from ssle_cli.doctor import host, scope
from ssle_cli.doctor.inputs import Inputs
from ssle_common.bags.writer import bag_writer
from ssle_common.environment import DDS_PROFILE_VARIABLES, dds_variable
from ssle_common.robot.poses import link_of
from ssle_common.ros import records
from ssle_common.sources import open_source


def faults(findings):
    return " | ".join(f"{f.verdict} {f.seen}: {f.fix}" for f in findings if f.verdict != "ok")


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


@pytest.mark.parametrize(
    ("size", "speed", "fault"),
    [(16, 5000, "FAIL the USB buffer is 16 MiB"), (1000, 480, "USB 3 port"), (0, 5000, None)],
)
def test_usb(tmp_path, size, speed, fault):
    camera = {"idVendor": "1e10", "speed": speed, "busnum": 2, "devnum": 7}
    write_tree(tmp_path / "sys/bus/usb/devices/2-1", camera)
    write_tree(tmp_path, {"sys/module/usbcore/parameters/usbfs_memory_mb": size})
    assert "udev rule" in faults(host.check_usb(tmp_path))
    write_tree(tmp_path, {"dev/bus/usb/002/007": ""})
    found = faults(host.check_usb(tmp_path))
    assert fault in found if fault else not found


@pytest.mark.parametrize(
    ("profile", "fault"),
    [("<profiles/>", "no shared memory"), ("<profiles", "cannot be read"), (None, "rmem_max")],
)
def test_dds(tmp_path, monkeypatch, profile, fault):
    write_tree(tmp_path, {"dev/shm/x": "", "proc/sys/net/core/rmem_max": 212992, "p.xml": profile})
    for name in DDS_PROFILE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    if profile:
        monkeypatch.setenv(dds_variable(), str(tmp_path / "p.xml"))
    assert fault in faults(host.check_dds(tmp_path))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda image: cv2.multiply(image, 6), "lower the exposure"),
        (lambda image: image // 8, "raise the exposure"),
        (lambda image: image * 0, "no scope boundary"),
        (np.fliplr, "no depth"),
    ],
)
def test_the_image(rig, turning, spoil, fault):
    assert fault in faults(scope.check_image(np.ascontiguousarray(spoil(turning[0].image)), rig))


@pytest.mark.parametrize(
    ("links", "shift_s", "fault"),
    [
        ([], 0, "no transform puts the scope on the arm"),
        ([("gripper", "ssle_head_link")], 0, "no transform gives gripper a parent"),
        ([("tool0", "ssle_head_link"), ("flange", "ssle_head_link")], 0, "two parents"),
        ([("tool0", "ssle_head_link")], 37, "synchronise"),
    ],
)
def test_the_tf_chain(arm_bag, tmp_path, links, shift_s, fault):
    with bag_writer(tmp_path, "mcap") as write:
        for each in bag_of(arm_bag).read({"/tf", "/ssle/camera/image_raw"}):
            if each.topic != "/tf":
                each.message.header.stamp.sec += shift_s
            write(each.topic, each.time_ns, each.message)
        for link in links:
            write("/tf", each.time_ns - 2 * 10**9, records.tf([link_of(*link, np.eye(4))]))
    inputs = Inputs("base_link")
    assert not faults(inputs.check_camera(open_source(tmp_path), None, ""))
    assert fault in faults(inputs.check_tf())


def test_every_check_is_reported_even_after_one_fails(arm_bag, tmp_path):
    (tmp_path / "rig.yaml").write_text("format_version: 1")
    result = ssle("doctor", arm_bag, "--rig", tmp_path / "rig.yaml", status=1)
    assert "FAIL  rig file" in result.stdout and "rig file" in result.stderr
    assert "ok    back end  onnxruntime: " in result.stdout and "ok    TF" in result.stdout
