"""The projector's calibration on boards as they really are mounted."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest

from ssle_calib_ros.calibration.board import Board
from ssle_calib_ros.calibration.calibrate import calibrate_lens
from ssle_calib_ros.calibration.shots import Collector
from ssle_common import geometry
from ssle_common.errors import WorkError
from ssle_common.frames import Frame
from ssle_ros.projector.calibrate import calibrate_rig
from ssle_ros.sim import scope
from ssle_ros.sim.board import BoardScene

BOARD = Board(9, 6, 0.006)


def calibrated(rig, said, monkeypatch, behind_m=0.0, **projector):
    """`behind_m` is from the board's card to whatever surrounds it."""

    def card(board, T_lens_board, *rest):
        scene, T = (BoardScene(board, T_lens_board, *rest), np.linalg.inv(T_lens_board).tolist())

        def depth_m(x, y):
            z = scene.tissue_depth_m(x, y)
            u, v = (z * (a * x + b * y + c) + d for a, b, c, d in T[:2])
            on_card = (abs(u - 0.024) < 0.034) & (abs(v - 0.015) < 0.025)
            return z.where(on_card, z * (1 + behind_m / abs(T[2][3])))

        return SimpleNamespace(
            tissue_depth_m=depth_m, surface=scene.surface, gloss=scene.gloss, capsules=()
        )

    monkeypatch.setattr(scope, "BoardScene", card)
    rig = dataclasses.replace(rig, projector=dataclasses.replace(rig.projector, **projector))
    frames = scope.SimulatedScope(rig, 3, (960, 720)).calibration_frames(BOARD, 6)
    collector = Collector([BOARD], True, print)
    collector.add_images(
        Frame(f"{n // 2}_{('board', 'stripes')[n % 2]}.png", lambda frame=frame: frame.image)
        for n, frame in enumerate(frames)
    )
    return calibrate_rig(calibrate_lens(collector.shots), say=said.append).rig


@pytest.mark.parametrize("behind_m", [0, 0.002])
def test_a_board_that_stands_proud_of_its_panel_is_used_alone(rig, monkeypatch, behind_m):
    found = calibrated(rig, said := [], monkeypatch, behind_m)
    assert ("not flush" in "".join(said)) == bool(behind_m)
    ours, true = (
        geometry.stripe_coordinate(r, geometry.point_to_mask(r.projector, (0.01, 0.01, 0.1))[1])
        for r in (found, rig)
    )
    # At 100 mm, 0.002 periods are 0.25 mm.
    assert abs((ours - true + 0.5) % 1 - 0.5) < 0.002


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ({"behind_m": 0.04}, "lies on no board"),
        ({"lit_radius": 0.9}, "stop the beam down"),
        ({"position_m": (0.0045, 0, 0)}, "across the baseline"),
    ],
)
def test_what_cannot_give_safe_depth_is_refused_by_name(rig, monkeypatch, trouble, cause):
    with pytest.raises(WorkError, match=cause):
        calibrated(rig, [], monkeypatch, **trouble)
