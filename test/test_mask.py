import math
import re
import xml.etree.ElementTree as ET

import cv2
import numpy as np
import pytest
from helpers import json_lines, ssle
from hypothesis import given, settings
from hypothesis import strategies as st

from ssle_common.errors import InputError
from ssle_ros.projector.contrast import measure_contrast
from ssle_ros.projector.mask import design_mask


def test_the_mask_is_drawn_in_millimetres_with_one_period_over_the_range(tmp_path):
    options = ("--baseline-mm", 5, "--range-mm", 50, 100, "--focal-mm", 8, "--field-deg", 60)
    assert "0.4000 mm" in ssle("mask", "design", *options, "-o", tmp_path / "m.svg").stdout
    svg = ET.parse(tmp_path / "m.svg").getroot()
    assert svg.get("width") == f"{svg.get('viewBox').split()[2]}mm"
    numbers = [list(map(float, re.findall(r"-?[\d.]+", path.get("d")))) for path in svg[1:]]
    tops, bottoms = np.array([(row[1], row[9]) for row in numbers]).T
    assert np.diff(tops[1:]) == pytest.approx(0.4) and 0 in tops
    assert (bottoms - tops)[1:-1] == pytest.approx(0.2)
    assert max(math.hypot(*row[:2]) for row in numbers) == pytest.approx(8 * math.tan(math.pi / 6))


@pytest.mark.parametrize(
    ("range_m", "words"), [((0.02, 0.2), "shorten"), ((0.09, 0.1), "lengthen")]
)
def test_a_mask_that_depth_could_not_read_is_refused(range_m, words):
    with pytest.raises(InputError, match=words):
        design_mask(0.0045, range_m, 0.005, math.radians(65))


@settings(max_examples=25)
@given(st.floats(0.1, 0.9), st.floats(12, 60), st.floats(0, math.pi), st.booleans())
def test_contrast_is_that_of_the_peaks_and_valleys(contrast, period_px, angle_rad, binary):
    y, x = np.indices((540, 720))
    wave = np.sin(math.tau * (x * math.cos(angle_rad) + y * math.sin(angle_rad)) / period_px)
    wave = cv2.GaussianBlur(np.sign(wave), (0, 0), period_px / 16) if binary else wave
    noise = np.random.default_rng(0).normal(0, 1.5, x.shape)
    image = (100 * (1 + x / 3000) * (1 + contrast * wave) + noise).round().astype(np.uint8)
    found = measure_contrast(image, None)
    assert found.michelson == pytest.approx(contrast, abs=0.03)
    assert found.period_px == pytest.approx(period_px, rel=0.02)


def test_the_command_finds_stripes_only_where_there_are_some(turning, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), turning[0].image)
    cv2.imwrite(str(tmp_path / "b.png"), np.random.default_rng(0).integers(0, 99, (300, 300), "u1"))
    cv2.imwrite(str(tmp_path / "c.png"), np.zeros((300, 300), "u1"))
    striped, *others = json_lines(ssle("mask", "contrast", tmp_path, "--json"))
    period_px = 0.054 * 1.5 * turning[0].pose.boundary.radius_px
    assert striped["period_px"] == pytest.approx(period_px, rel=0.08)
    assert [row["michelson"] for row in others] == [None, None]
