import itertools
import json
import os
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml
from helpers import ssle, write_images
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Writer
from rosbags.typesys import Stores, get_typestore

from ssle_common.decoding import decode_message
from ssle_common.errors import InputError
from ssle_common.sources import open_source

COMPRESSED_IMAGE = "sensor_msgs/msg/CompressedImage"
GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)


def message(pixels, encoding, padding=0, big_endian=False):
    rows = np.pad(pixels.reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    return SimpleNamespace(
        height=height,
        width=width,
        step=rows.shape[1],
        encoding=encoding,
        is_bigendian=big_endian,
        data=rows.tobytes(),
    )


def loaded(path, topic=None):
    return [frame.load() for frame in open_source(path, topic).frames()]


def write_compressed_images(path, topics, mode=None):
    store, writer = get_typestore(Stores.ROS2_JAZZY), Writer(path, version=8)
    if mode:
        writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        for level, topic in enumerate(topics):
            header = store.types["std_msgs/msg/Header"](
                store.types["builtin_interfaces/msg/Time"](0, 0), ""
            )
            png = cv2.imencode(".png", np.full((4, 4), level, np.uint8))[1].ravel()
            raw = store.serialize_cdr(
                store.types[COMPRESSED_IMAGE](header, "png", png), COMPRESSED_IMAGE
            )
            writer.write(writer.add_connection(topic, COMPRESSED_IMAGE, typestore=store), 77, raw)


@given(st.integers(0, 9))
def test_every_layout_decodes_to_the_same_grey(padding):
    for pixels, encoding, big_endian in (
        (GREY, "mono8", False),
        (np.dstack([GREY] * 3), "rgb8", False),
        (np.dstack([GREY] * 4), "bgra8", False),
        (GREY.astype("<u2") * 257, "mono16", False),
        ((GREY / 255 * 4095).round().astype(">u2"), "16UC1", True),
    ):
        decoded = decode_message(message(pixels, encoding, padding, big_endian))
        np.testing.assert_array_equal(decoded, GREY)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_red_in_a_bayer_image_weighs_as_red(pattern):
    tile = np.array([200 * (color == "r") for color in pattern], np.uint8).reshape(2, 2)
    assert decode_message(message(np.tile(tile, (4, 4)), f"bayer_{pattern}8"))[3, 3] == 60


@pytest.mark.parametrize(
    "change", [{"data": b"short"}, {"step": 3}, {"height": 0}, {"encoding": "x"}]
)
def test_a_malformed_message_is_refused(change):
    with pytest.raises(InputError):
        decode_message(SimpleNamespace(**vars(message(GREY, "mono8")) | change))


def test_a_hot_pixel_does_not_darken_a_12_bit_frame():
    pixels = np.full((400, 400), 4095, "<u2")
    pixels[0, 0] = 65535
    assert decode_message(message(pixels, "mono16")).min() == 255


@pytest.mark.parametrize("suffix", [".PNG", ".tiff", ".bmp", ".pgm"])
@pytest.mark.parametrize("brightest", [255, 110])
def test_an_image_file_of_any_depth_and_layout_gives_the_same_grey(tmp_path, suffix, brightest):
    grey = np.random.default_rng(0).integers(0, brightest + 1, (40, 40), np.uint8)
    twelve = (grey / 255 * 4095).round().astype(np.uint16)
    deep = [] if suffix == ".bmp" else [twelve, twelve << 4, grey * np.uint16(257)]
    for pixels, channels in itertools.product(
        (grey, *deep), [1] if suffix == ".pgm" else [1, 3, 4]
    ):
        layers = [pixels] * min(channels, 3) + [np.full_like(pixels, np.iinfo(pixels.dtype).max)]
        (path := tmp_path / f"a{suffix}").write_bytes(
            cv2.imencode(suffix, np.dstack(layers[:channels]))[1]
        )
        # OpenCV rounds a 32-bit BMP down.
        assert cv2.absdiff(loaded(path)[0], grey).max() <= (suffix == ".bmp" and channels == 4)


def test_a_dark_frame_of_our_own_camera_stays_dark():
    assert decode_message(message((GREY // 8).astype("<u2") << 8, "mono16")).max() == 31


def test_a_folder_is_read_in_natural_order_past_stray_files(tmp_path):
    for name in ("Frame10.PNG", "frame2.tiff", "frame1 é.bmp"):
        (tmp_path / name).write_bytes(cv2.imencode(name[name.index(".") :], GREY)[1].tobytes())
    for name in ("notes.txt", "._frame2.tiff"):
        (tmp_path / name).write_text("stray")
    names = [frame.name for frame in open_source(tmp_path).frames()]
    assert names == ["frame1 é.bmp", "frame2.tiff", "Frame10.PNG"]
    np.testing.assert_array_equal(loaded(tmp_path), [GREY] * 3)


def test_a_video_keeps_its_frames_and_rate(tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "a.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 12, (64, 48))
    for level in (40, 120, 200):
        writer.write(np.full((48, 64, 3), level, np.uint8))
    writer.release()
    assert [image.mean() for image in loaded(tmp_path / "a.avi")] == pytest.approx(
        [40, 120, 200], abs=3
    )
    assert open_source(tmp_path / "a.avi").rate_hz == 12


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_keeps_images_and_stamps_even_without_its_metadata(tmp_path, storage):
    write_images(tmp_path / "bag", [(5_000_000_001, GREY), (6_000_000_002, 255 - GREY)], storage)
    (tmp_path / "bag/metadata.yaml").unlink()
    np.testing.assert_array_equal(loaded(tmp_path / "bag"), [GREY, 255 - GREY])
    stamps = [frame.stamp_ns for frame in open_source(tmp_path / "bag").frames()]
    assert stamps == [5_000_000_001, 6_000_000_002]


@pytest.mark.parametrize("mode", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_among_several_topics_the_cameras_is_the_default(tmp_path, mode):
    write_compressed_images(tmp_path / "bag", ["/other", "/ssle/camera/image_raw"], mode)
    assert loaded(tmp_path / "bag")[0].max() == 1
    assert loaded(tmp_path / "bag", "other")[0].max() == 0


def test_an_unclear_topic_lists_the_choices(tmp_path):
    write_compressed_images(tmp_path / "bag", ["/left", "/right"])
    with pytest.raises(InputError, match="--topic: /left, /right"):
        open_source(tmp_path / "bag")


@pytest.fixture(scope="module", params=["mcap", "sqlite3"])
def noise_bag(request, tmp_path_factory):
    """Its one file, and its frames."""
    frames = np.random.default_rng(0).integers(1, 256, (12, 600, 900), np.uint8)
    write_images(folder := tmp_path_factory.mktemp("cut"), enumerate(frames, 1), request.param)
    return next(file for file in folder.iterdir() if file.suffix != ".yaml"), frames


@given(share=st.floats(0, 0.9999))
def test_a_bag_that_was_cut_anywhere_gives_its_whole_frames_and_says_so(noise_bag, share):
    whole, frames = noise_bag
    content = whole.read_bytes()
    kept = content[: int(share * len(content))]
    (cut := whole.parents[1] / f"cut{whole.suffix}").write_bytes(kept)
    found = []
    try:
        found = loaded(cut)
        assert "was cut off" in open_source(cut).notice
    except InputError as error:
        assert "cut off before its first image" in str(error)
    assert len(found) >= len(kept) * len(frames) // len(content) - 2  # A chunk of mcap.
    assert np.array_equal(np.reshape(found, (-1, 600, 900)), frames[: len(found)])


def test_the_start_of_a_long_sqlite_bag_needs_none_of_its_later_pages(tmp_path):
    write_images(tmp_path / "bag", [(n, GREY) for n in range(1, 20_000)], "sqlite3")
    (file,) = (tmp_path / "bag").glob("*.db3")
    os.truncate(file, file.stat().st_size // 20)
    stamps = [frame.stamp_ns for frame in open_source(tmp_path / "bag").frames()]
    assert len(stamps) > 900 and stamps == [*range(1, len(stamps) + 1)]


@pytest.mark.parametrize(
    ("name", "codec"), [("a.avi", "MJPG"), ("a.mkv", "mp4v"), ("a.mp4", "mp4v")]
)
def test_a_video_that_was_cut_gives_its_whole_frames_and_says_so(tmp_path, name, codec):
    writer = cv2.VideoWriter(
        str(whole := tmp_path / name), cv2.VideoWriter.fourcc(*codec), 12, (160, 120)
    )
    for image in np.random.default_rng(0).integers(0, 256, (20, 120, 160, 3), np.uint8):
        writer.write(image)
    writer.release()
    frames, content = loaded(whole), whole.read_bytes()
    (cut := whole.with_stem("cut")).write_bytes(content[: len(content) * 53 // 100])
    if name == "a.mp4":
        assert "cut off has lost its index" in ssle("track", cut, status=2).stderr
        return
    found = loaded(cut)
    assert len(found) >= 5 and f"ends after {len(found)} of 20" in ssle("track", cut).stderr
    np.testing.assert_array_equal(found, frames[: len(found)])


def test_a_bag_of_results_is_not_taken_for_a_recording(tmp_path):
    write_compressed_images(tmp_path / "bag", ["/ssle/depth/preview", "/ssle/rectified/image_rect"])
    with pytest.raises(InputError, match="no raw images"):
        open_source(tmp_path / "bag")


def test_a_damaged_bag_is_named(tmp_path):
    for name in ("a.mcap", "a.db3"):
        (tmp_path / name).write_bytes(b"neither kind of file" * 300)
        with pytest.raises(InputError, match="not a readable rosbag"):
            open_source(tmp_path / name)


@pytest.mark.parametrize("mode", [CompressionMode.FILE, CompressionMode.MESSAGE])
def test_a_compressed_bag_whose_metadata_has_another_qos_loses_nothing(tmp_path, mode):
    write_compressed_images(tmp_path / "bag", ["/image"], mode)
    metadata = yaml.safe_load((tmp_path / "bag/metadata.yaml").read_text())
    (topic,) = metadata["rosbag2_bagfile_information"]["topics_with_message_count"]
    times = {
        k: {"sec": 0, "nsec": 0} for k in ("deadline", "lifespan", "liveliness_lease_duration")
    }
    kinds = dict.fromkeys(("history", "depth", "reliability", "durability", "liveliness"), 1)
    qos = times | kinds | {"avoid_ros_namespace_conventions": False}
    topic["topic_metadata"]["offered_qos_profiles"] = json.dumps([qos])
    (tmp_path / "bag/metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert len(loaded(tmp_path / "bag")) == 1


RED_BGR = np.full((8, 8, 3), (0, 0, 200), np.uint8)


@pytest.mark.parametrize(
    ("form", "stored"),
    [
        ("png", RED_BGR),
        ("rgb8; png compressed bgr8", RED_BGR),
        ("rgb8; tiff compressed ", RED_BGR[..., ::-1]),
        ("bayer_rggb8; png compressed ", np.tile(np.uint8([[200, 0], [0, 0]]), (4, 4))),
    ],
)
def test_red_stays_red_however_image_transport_compressed_it(form, stored):
    compressed = SimpleNamespace(format=form, data=cv2.imencode(".png", stored)[1])
    assert decode_message(compressed, color=True)[3, 3].tolist() == [200, 0, 0]
    assert decode_message(compressed)[3, 3] in (59, 60)


def test_a_bayer_image_that_was_compressed_as_grey_is_no_mosaic():
    data = cv2.imencode(".png", GREY)[1]
    compressed = SimpleNamespace(format="bayer_rggb8; jpeg compressed mono8", data=data)
    np.testing.assert_array_equal(decode_message(compressed), GREY)


@pytest.mark.parametrize(("encoding", "luma"), [("yuv422", 1), ("yuv422_yuy2", 0)])
def test_yuv_gives_its_brightness(encoding, luma):
    pixels = np.full((16, 16, 2), 128, np.uint8)
    pixels[..., luma] = GREY
    np.testing.assert_array_equal(decode_message(message(pixels, encoding)), GREY)


def test_a_tiff_that_opencv_would_read_in_part_or_turned_is_named(tmp_path):
    page = Image.fromarray(GREY)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    page.save(tmp_path / "turned.tif", tiffinfo={274: 3})
    page.save(tmp_path / "thumbnail.tif", save_all=True, append_images=[page.resize((4, 4))])
    for name, cause in (("stack", "stack of pages"), ("turned", "orientation tag")):
        with pytest.raises(InputError, match=cause):
            loaded(tmp_path / f"{name}.tif")
    np.testing.assert_array_equal(loaded(tmp_path / "thumbnail.tif"), [GREY])


def test_a_report_or_an_empty_bag_file_hides_no_frames(tmp_path):
    for name in ("images/a.png", "depth/a.png", "rig_report.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        cv2.imwrite(str(tmp_path / name), GREY)
    (tmp_path / "images/old.db3").touch()
    assert [frame.name for frame in open_source(tmp_path).frames()] == ["a.png"]


def test_a_bags_metadata_tells_of_a_missing_file_and_of_a_copy(tmp_path):
    write_images(bag := tmp_path / "bag", [(1, GREY)])
    (bag / "bag (copy).mcap").write_bytes((bag / "bag.mcap").read_bytes())
    metadata = yaml.safe_load((bag / "metadata.yaml").read_text())
    metadata["rosbag2_bagfile_information"]["relative_file_paths"].append("bag_1.mcap")
    (bag / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    notice = open_source(bag).notice
    assert len(loaded(bag)) == 1 and "bag_1.mcap is missing; bag (copy).mcap is no part" in notice
