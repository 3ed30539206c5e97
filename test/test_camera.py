"""The GenICam camera's parts, on Aravis's own fake camera where they need one."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from fake_camera import MONO12P, pack_12_bits
from hypothesis import given
from hypothesis import strategies as st

from ssle_common.errors import InputError
from ssle_ros.camera.clock import CameraClock
from ssle_ros.camera.exposure import Meter
from ssle_ros.camera.genicam import Camera, CameraLost, Device, choose_device
from ssle_ros.camera.pixels import unpack
from ssle_ros.camera.settings import CameraSettings

SMALL = CameraSettings(rate_hz=100, exposure_us=2000, roi_width=64, roi_height=32)


@pytest.fixture
def camera(aravis):
    aravis.enable_interface("Fake")
    with closing(Camera(Device("Fake_1", "1", "Fake", "Fake"))) as fake:
        yield fake
    aravis.disable_interface("Fake")


@given(st.integers(1, 9), st.integers(1, 9), st.sampled_from((0, 4)), st.integers(0, 99))
def test_each_pixel_format_unpacks_to_the_top_bits(height, width, padding, seed):
    width *= 2 if padding else 1
    levels = np.random.default_rng(seed).integers(0, 4096, (height, width), np.uint16)
    formats = {
        0x01080001: ((levels >> 4).astype(np.uint8),) * 2,
        0x01100007: (levels << 4,) * 2,
        MONO12P: (pack_12_bits(levels), levels << 4),
    }
    for code, (stored, expected) in formats.items():
        data = stored.view(np.uint8)
        if padding:
            data = np.pad(data.reshape(height, -1), ((0, 0), (0, padding)))
        np.testing.assert_array_equal(
            unpack(data.tobytes(), code, height, width, padding), expected
        )


@pytest.mark.parametrize("drift", [-75e-6, 75e-6])
def test_stamps_follow_a_drifting_clock_through_jitter_and_a_reset(drift):
    rng, clock = np.random.default_rng(0), CameraClock()
    true_ns = np.arange(26 * 600) * 10**9 // 26
    camera_ns = (true_ns * (1 + drift)).astype(int) + 10**15
    camera_ns[len(true_ns) // 2 :] -= 10**15
    late_ns = rng.exponential(1e6, len(true_ns)) + 3e7 * (rng.random(len(true_ns)) < 0.02)
    pairs = zip(camera_ns.tolist(), (true_ns + late_ns).astype(int).tolist(), strict=True)
    stamps_ns = np.array([clock.host_ns(*pair) for pair in pairs])
    assert (np.diff(stamps_ns) > 0).all()
    assert np.percentile(abs(stamps_ns - true_ns), 99.5) < 300_000


@pytest.mark.parametrize("start", [0.02, 1.0, 40.0])
def test_metering_brings_the_stripes_near_full_scale_whatever_lies_outside(turning, start):
    frame, meter, gain = turning[0], Meter(), start
    light = (frame.image - np.percentile(frame.image, 20)).clip(0)
    light[:150, :150] = 1e6
    for _ in range(12):
        image = (light * gain).clip(0, 255).astype(np.uint8)
        gain *= (factor := meter.factor(image))
    inside = image[frame.depth_m > 0]
    assert factor == 1 and np.mean(inside >= 250) < 0.01 and np.percentile(inside, 99) > 170


def test_a_camera_is_chosen_by_its_serial_number_or_by_being_alone():
    a, b = (Device(f"id{n}", n, "BFS", "USB3Vision") for n in ("017", "20435008"))
    assert choose_device([a], "") == a and choose_device([a, b], "20435008") == b
    with pytest.raises(InputError, match=r"017.*20435008"):
        choose_device([a, b], "")
    with pytest.raises(CameraLost, match="serial number 17 is found; there is BFS 017"):
        choose_device([a], "17")


def test_only_the_newest_frame_is_taken_and_the_rest_are_counted(camera):
    camera.apply(SMALL)
    first = camera.newest(1.0)
    time.sleep(0.05)
    capture = camera.newest(1.0)
    assert capture.image.shape == (32, 64) and capture.number - first.number >= capture.arrived > 1


def test_no_stale_frame_is_taken_after_a_stall(camera):
    camera.apply(SMALL)
    time.sleep(0.5)
    asked_ns = time.monotonic_ns()
    capture = next(c for _ in range(9) if (c := camera.newest(1.0)).image is not None)
    assert capture.arrival_ns > asked_ns - 10**8


def test_the_region_is_in_unbinned_pixels(camera):
    camera.apply(replace(SMALL, binning=2, pixel_format="Mono16", roi_x=8))
    image = camera.newest(1.0).image
    assert image.shape == (16, 32) and image.dtype == np.uint16
    assert camera._camera.get_region()[:2] == (4, 0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"gain_db": 99}, "gain_db is 99; this camera takes 0 to 10"),
        ({"roi_x": 2040}, "roi_x and roi_width"),
        ({"binning": 17}, "binning is 17"),
        ({"pixel_format": "Mono12p"}, "this camera offers"),
        ({"pixel_format": "RGB8"}, "must be one of"),
        ({"exposure_us": 20000}, "lasts 10000 microseconds"),
        ({"exposure_us": 0.005}, "this camera takes 10 to"),
        ({"rate_hz": float("nan")}, "rate_hz must be a number"),
    ],
)
def test_a_setting_that_cannot_be_is_named(camera, change, cause):
    with pytest.raises(InputError, match=cause):
        camera.apply(replace(SMALL, **change))
