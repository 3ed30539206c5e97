import numpy as np
import pytest
import torch

from ssle_common.resources import resource
from ssle_ros.depth.estimator import DepthEstimator
from ssle_ros.depth.features import Demodulator, wrap
from ssle_ros.depth.network import DepthNetwork, NetworkConfig
from ssle_ros.training.data import photograph, render_examples
from ssle_ros.training.export import export_onnx, load_checkpoint, save_checkpoint
from ssle_ros.training.train import train


@pytest.fixture(scope="module")
def pool():
    return [render_examples(seed) for seed in range(8)]


def test_the_labels_agree_with_plain_demodulation(pool):
    for examples in (examples for examples in pool if examples.decodable.any()):
        samples, truth = photograph([examples], seed=0)
        phase = Demodulator()(samples, truth.cell_maps)[1]
        assert wrap(phase - truth.disparity)[truth.decodable].abs().median() < 0.03


def test_training_lowers_the_losses_and_a_checkpoint_keeps_the_result(pool, tmp_path):
    torch.manual_seed(0)
    network = DepthNetwork(NetworkConfig(cell_width=8, widths=(8, 8, 16, 16)))
    history = list(train(network, pool[1:2], steps=60, seed=0))
    for name in ("phase", "trust", "vq"):
        assert history[-1][name] < history[0][name] - 0.01, name

    save_checkpoint(network, tmp_path / "a.safetensors")
    samples, truth = photograph(pool[:1], seed=0)
    before, after = (
        n(samples, truth.cell_maps) for n in (network, load_checkpoint(tmp_path / "a.safetensors"))
    )
    assert torch.equal(before.disparity, after.disparity)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_fresh_export_matches_the_shipped_graph(rig, pipeline, turning, tmp_path):
    export_onnx(load_checkpoint(resource("models/depth.safetensors")), tmp_path / "a.onnx")
    assert b"site-packages" not in (tmp_path / "a.onnx").read_bytes()
    rectified = pipeline.rectifier.rectify(turning[0].image, turning[0].pose)
    fresh = DepthEstimator(rig, tmp_path / "a.onnx").estimate(rectified).depth_m
    difference = abs(fresh - pipeline.estimator.estimate(rectified).depth_m)
    assert np.isfinite(difference).mean() > 0.4 and np.nanpercentile(difference, 99) < 1e-5
