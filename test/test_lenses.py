"""`ssle lens`."""

import dataclasses
import math

import cv2
import numpy as np
import pytest
from boards import save
from drawn import Drawn
from helpers import ssle

from ssle_common.lens import Head, Notch
from ssle_common.rig import Optics, load_optics, save_rig

CENTERS = {"a": (-0.02, 0.015), "b": (0.01, 0.015), "c": (-0.02, -0.003)}


@pytest.fixture
def known(rig, tmp_path):
    (folder := tmp_path / "known").mkdir()
    for (name, q), focal in zip(CENTERS.items(), (1.49, 1.5, 1.54), strict=True):
        lens = dataclasses.replace(rig.lens, rotation_center_radii=q, focal_length_radii=focal)
        save_rig(Optics(format_version=1, lens=lens), folder / f"{name}.yaml")
    return folder


def turning(folder, q, degrees, mark="triangle"):
    scopes = (Drawn(marks=((mark, 0),)).turned(complex(*q), math.radians(d)) for d in degrees)
    return save([(scope, scope.image()) for scope in scopes], folder)


def test_a_lens_is_added_without_its_head_and_never_over_another(rig, known, tmp_path):
    save_rig(dataclasses.replace(rig, head=Head(pixel_aspect=1.1)), file := tmp_path / "Ø 5.yaml")
    assert "head section is left out" in ssle("lens", "add", file, "--folder", known).stderr
    assert load_optics(known / "Ø 5.yaml") == rig
    assert len(ssle("lens", "list", "--folder", known).stdout.splitlines()) == 4
    before = (known / "a.yaml").read_bytes()
    for name, cause in (("a", "another lens has this name"), ("../up", "no name for a lens")):
        assert (
            cause in ssle("lens", "add", file, "--name", name, "--folder", known, status=2).stderr
        )
    assert (known / "a.yaml").read_bytes() == before and not (tmp_path / "up.yaml").exists()


def test_a_photographed_qr_code_gives_the_whole_rig_back(rig, tmp_path):
    outline = tuple((round(x, 3), round(1 - x * x, 3)) for x in np.linspace(-1, 1, 17).tolist())
    notches = tuple(Notch(0.03, 3.0, angle, outline) for angle in (100.0, 220.0))
    rig = dataclasses.replace(rig, lens=dataclasses.replace(rig.lens, other_notches=notches))
    save_rig(rig, tmp_path / "rig.yaml")
    ssle("lens", "qr", tmp_path / "rig.yaml", "-o", tmp_path / "code.png")
    code = cv2.imread(str(tmp_path / "code.png"), 0)
    corners = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * len(code)
    warp = cv2.getPerspectiveTransform(
        corners, np.float32([(900, 90), (1010, 870), (230, 960), (150, 180)])
    )
    photo = cv2.GaussianBlur(
        cv2.warpPerspective(code, warp, (1200, 1100), borderValue=200), (0, 0), 1
    )
    cv2.imwrite(str(tmp_path / "photo.jpg"), photo // 2 + 40)
    ssle("lens", "read", tmp_path / "photo.jpg", "-o", tmp_path / "back.yaml")
    assert load_optics(tmp_path / "back.yaml") == rig

    cv2.imwrite(str(tmp_path / "none.png"), Drawn().image())
    refusal = ssle("lens", "read", tmp_path / "none.png", "-o", tmp_path / "back.yaml", status=2)
    assert "no QR code" in refusal.stderr and load_optics(tmp_path / "back.yaml") == rig


def test_a_batch_gives_its_mean_and_variance(known):
    for _ in range(2):
        table = ssle("lens", "batch", known, "-o", known / "mean.yaml").stdout
    assert "3 lenses" in table and "7.00e-04" in table
    mean = load_optics(known / "mean.yaml").lens
    assert (mean.focal_length_radii, *mean.rotation_center_radii) == pytest.approx(
        (1.51, -0.01, 0.009)
    )
    assert mean.stddev.focal_length_radii**2 == pytest.approx(0.0007, rel=1e-4)


@pytest.mark.parametrize(("name", "degrees"), [("a", (0, 90)), ("c", range(0, 90, 10))])
def test_the_mounted_lens_is_identified_by_its_turn(known, tmp_path, name, degrees):
    frames = turning(tmp_path / "frames", CENTERS[name], degrees)
    assert ssle("lens", "identify", frames, "--folder", known).stdout == f"{known / name}.yaml\n"


@pytest.mark.parametrize(
    ("q", "degrees", "cause"),
    [((0.03, -0.03), (0, 50, 100), "no known lens fits"), (CENTERS["a"], (0, 2), "not turned far")],
)
def test_an_unknown_or_unturned_lens_is_not_guessed(known, tmp_path, q, degrees, cause):
    frames = turning(tmp_path / "frames", q, degrees)
    result = ssle("lens", "identify", frames, "--folder", known, status=1)
    assert cause in result.stderr and not result.stdout
