"""The camera node on a fake GigE camera, over real GVCP, GVSP and DDS."""

import signal
import time

import cv2
import numpy as np
import pytest
from fake_camera import FULL_EXPOSURE_US, fake_camera
from helpers import ssle
from ros_client import Run, client, values_of
from sensor_msgs.msg import Image, PointCloud2

from ssle_common.frames import stamp_of

pytestmark = pytest.mark.usefixtures("aravis", "own_network")
RAW = "camera/image_raw"


def next_image(ros, wanted=lambda _: True, timeout_s=30):
    ros.received[RAW].clear()
    message = ros.until(lambda: [m for m in ros.received[RAW] if wanted(m)], timeout_s)[0]
    kind = {"mono8": np.uint8, "mono16": "<u2"}[message.encoding]
    return np.frombuffer(message.data, kind).reshape(message.height, message.width)


def test_live_settings_reach_the_camera_and_come_back_with_it():
    ramp = np.arange(256)
    with Run("run", "--source", "flir", "--serial", "20435008") as run, client() as ros:
        ros.listen(RAW, Image)
        with fake_camera("20435008") as camera:
            next_image(ros)
            assert ros.set("camera", exposure_us=FULL_EXPOSURE_US).successful
            ros.until(lambda: (next_image(ros) == ramp).all(), 10)
            stamps_ns = [
                stamp_of(m) for m in ros.until(lambda: ros.received[RAW][9:] and ros.received[RAW])
            ]
            assert (np.diff(stamps_ns) > 0).all() and 0 < time.time_ns() - stamps_ns[-1] < 5e8

            for pixel_format, width in (("Mono16", 200), ("Mono12p", 100)):
                region = {"roi_x": 20, "roi_width": width, "roi_height": 50}
                assert ros.set("camera", pixel_format=pixel_format, **region).successful
                image = next_image(ros, lambda m, width=width: m.width == width)
                assert abs(image / 257 - ramp[20 : 20 + width]).max() < 0.1 and len(image) == 50
            refusal = ros.set("camera", roi_width=5000)
            assert not refusal.successful and "256 pixels" in refusal.reason
            np.testing.assert_array_equal(next_image(ros), image)

            camera.send_signal(signal.SIGSTOP)
            time.sleep(0.1)
            camera.send_signal(signal.SIGCONT)
            np.testing.assert_array_equal(next_image(ros), image)
        assert ros.status("camera", "reconnecting").level == b"\2"
        assert "not connected" in ros.set("camera", gain_db=1).reason
        with fake_camera("20435008"):
            np.testing.assert_array_equal(next_image(ros), image)
            run.process.send_signal(signal.SIGINT)
            assert run.process.wait(10) == 0
            # The camera is free at once, and not only when its heartbeat runs out.
            assert "streams" in ssle("doctor", status=1).stdout


def test_the_metered_scope_gives_depth_and_incomplete_frames_are_counted(turning, tmp_path):
    frame = turning[0]
    cv2.imwrite(
        str(tmp_path / "i.png"), cv2.resize(frame.image, (720, 540), None, 0, 0, cv2.INTER_AREA)
    )
    camera = fake_camera("7", "--image", tmp_path / "i.png", "--lost", 0.001)
    with camera, Run("run", "--source", "flir", "--rig", "reference"), client() as ros:
        ros.listen(RAW, Image)
        ros.listen("points", PointCloud2)
        ros.until(lambda: 180 < np.percentile(next_image(ros)[100:440, 190:530], 99) < 240)
        assert int(values_of(ros.status("camera", "incomplete"))["incomplete"]) > 0
        ros.received["points"].clear()
        for cloud in ros.until(lambda: ros.received["points"][9:] and ros.received["points"]):
            depth_m = np.frombuffer(cloud.data, "<f4").reshape(256, 256, 3)[..., 2]
            assert np.nanmean(abs(depth_m - frame.rectified_depth_m)) < 0.0006


def test_a_wrong_serial_number_names_the_camera_that_is_there():
    with fake_camera("123"):
        result = ssle("run", "--source", "flir", "--serial", "124", status=2)
    assert "124 is found; there is Fake 123" in result.stderr
