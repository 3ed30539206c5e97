import numpy as np
import pytest

from ssle_common.errors import InputError
from ssle_ros.evaluation.methods import fitted, hub_method
from ssle_ros.evaluation.scores import Tally
from ssle_ros.reference.pairs import load_pairs


def test_the_scores_of_a_case_worked_by_hand():
    true_m = np.array([[0.1, 0.1, 0.1, 0.05, 0.05, np.nan]], np.float32) + 1e-7
    depth_m = np.array([[0.101, 0.115, 0.13, -np.inf, np.nan, 0.05]], np.float32)
    tally = Tally(fallback_m=0.1)
    tally.add(depth_m, np.full_like(true_m, 0.001), true_m)
    scores = vars(tally.scores())
    assert scores.pop("mae_mm_by_distance_mm") == pytest.approx({105: 46 / 3}, rel=1e-4)
    expected = {"coverage": 0.6, "mae_mm": 46 / 3, "abs_rel": 0.46 / 3, "delta_1": 1 / 3}
    expected |= {"delta_2": 2 / 3, "over_5mm": 2 / 3, "within_2_stddev": 1 / 3}
    assert scores == pytest.approx(expected | {"filled_mae_mm": (46 + 80) / 5}, rel=1e-4)


def test_a_method_with_no_answer_has_no_error_to_boast_of():
    tally = Tally(fallback_m=0.1)
    tally.add(np.full((2, 2), np.nan), None, np.full((2, 2), 0.08))
    scores = tally.scores()
    assert (scores.coverage, scores.mae_mm, scores.filled_mae_mm) == (0, None, pytest.approx(20))


@pytest.mark.parametrize("power", [1, -1])
def test_scale_and_shift_are_recovered_for_depth_and_for_its_inverse(power):
    true_m = np.random.default_rng(0).uniform(0.05, 0.15, (20, 20))
    relative, true_m[:5] = 7 * true_m**power - 3, np.nan
    np.testing.assert_allclose(fitted(relative, true_m)[5:], true_m[5:])


def test_a_hub_model_loads_from_its_folder(collected, tmp_path):
    import transformers

    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8, "image_size": 64}
    neck = {
        "neck_hidden_sizes": [4] * 4,
        "fusion_hidden_size": 4,
        "backbone_out_indices": [0, 1, 2, 3],
    }
    config = transformers.DPTConfig(num_hidden_layers=4, **sizes, **neck)
    transformers.DPTForDepthEstimation(config).save_pretrained(tmp_path)
    transformers.DPTImageProcessor(size={"height": 64, "width": 64}).save_pretrained(tmp_path)
    pair = load_pairs(collected, None, print).pairs[0]
    depth_m, _ = hub_method(str(tmp_path), "cpu").estimate(pair)
    assert depth_m[pair.depth_m > 0].mean() == pytest.approx(np.nanmean(pair.depth_m), rel=0.02)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(InputError, match="cannot be loaded"):
        hub_method(str(tmp_path), "cpu")
