"""Frames that could fool the depth stage, at a small size. `studies.py` has the full counts."""

import cv2
import numpy as np
import pytest
import safety
import spoilers

from ssle_calib_ros.tracker import Tracker
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.judge import Judge
from ssle_ros.sim.scope import SimulatedScope


@pytest.fixture(scope="module")
def frames(rig):
    return safety.simulated(rig, range(70000, 70005))


@pytest.mark.parametrize("hazard", spoilers.KINDS)
def test_hazards_give_holes_and_no_flying_points(rig, frames, hazard, backend):
    score = safety.score(rig, safety.spoilt(frames, spoilers.KINDS[hazard]), backend)
    assert score["over_5mm"] <= 0.005 and score["coverage"] > 0.02


@pytest.mark.parametrize("difference", safety.OTHER_RIGS)
def test_another_scopes_stripes_give_no_depth_and_a_message(rig, difference, backend):
    score = safety.score(rig, safety.of_other_rigs(rig, difference, range(71000, 71004)), backend)
    assert score["field_wrong"] <= 0.01 and score["blames_rig"] >= 0.5


def test_an_instrument_that_is_too_near_is_marked_and_not_reported_far(rig, backend):
    score = safety.score(rig, safety.with_near_instruments(rig, range(72000, 72012)), backend)
    assert score["field_10mm_too_far"] <= 0.002 and score["too_near"] >= 0.6


def test_depth_waits_for_the_lit_discs_edge_and_then_outlasts_it(rig, pipeline, turning):
    whole = pipeline.rectifier.rectify(turning[0].image, turning[0].pose)
    middle = whole * safety.core(rig, 0.6).repeat(2, 0).repeat(2, 1)
    judge, depth_m = Judge(Carrier(rig)), pipeline.estimator.estimate(whole).depth_m
    assert "too little of the lit disc" in judge.review(middle, depth_m)[1]
    assert [judge.review(image, depth_m)[1] for image in (whole, middle)] == [None, None]


def test_a_notch_smeared_by_a_turn_tilts_no_depth(rig):
    def smeared(image, boundary, true_m):
        turns = (cv2.getRotationMatrix2D(boundary.center_px, a, 1) for a in np.linspace(-2, 2, 13))
        turned = [cv2.warpAffine(image, turn, image.shape[::-1], borderMode=1) for turn in turns]
        return np.mean(turned, 0).round().astype(np.uint8), boundary, true_m

    frames = [smeared(*frame) for frame in safety.simulated(rig, (73036, 73059))]
    assert safety.score(rig, frames)["worst_frame_wrong"] < 0.005


def test_mist_that_ends_inside_the_rim_is_not_taken_for_the_rim(rig):
    for seed in (74004, 74015, 74019):
        frame = SimulatedScope(rig, seed).frame()
        boundary, rng = frame.pose.boundary, np.random.default_rng(0)
        pose = Tracker(rig).track(spoilers.spoilt(frame.image, boundary, spoilers.fog, rng)).pose
        assert pose is None or pose.boundary.distance_px(boundary) < 0.7
