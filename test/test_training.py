import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import SSLE, ssle
from safetensors.torch import save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from ssle_common.errors import InputError
from ssle_common.resources import resource
from ssle_ros.depth.estimator import DepthEstimator
from ssle_ros.depth.model.features import Demodulator, wrap
from ssle_ros.depth.model.layers import Quantiser
from ssle_ros.evaluation.evaluate import held_out
from ssle_ros.evaluation.methods import own_method
from ssle_ros.reference.pairs import load_pairs
from ssle_ros.sim.rigs import random_rig
from ssle_ros.training import run
from ssle_ros.training.checkpoint import build_network, load_checkpoint, read_tensors
from ssle_ros.training.config import load_config
from ssle_ros.training.fitting import STATE
from ssle_ros.training.paper_task import masked_ssim
from ssle_ros.training.recorded import as_cells
from ssle_ros.training.simulated import photograph, render_cells
from ssle_ros.training.world import World

TINY = {"cell_width": 4, "widths": [8, 8, 8], "code_width": 4, "image_codes": 16, "depth_codes": 16}


def config_file(folder, kind="phase", schedule=(), **keys):
    content = {"network": TINY | {"kind": kind}, "schedule": {"batch": 2, **dict(schedule)}, **keys}
    (path := folder / f"{kind}.yaml").write_text(json.dumps(content))
    return path


def trained(path, output, device="cpu", **changes):
    run.train(load_config(str(path), changes, {}), output, World(device), print)
    return load_checkpoint(output / "depth.safetensors")[1]


def logged(folder):
    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def weights(folder):
    return read_tensors(folder / STATE)[0]


@pytest.fixture(scope="module")
def paper_run(collected, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    schedule = {"steps": 20, "optimiser": "adam", "decay": "cosine", "learning_rate": 0.02}
    path = config_file(folder, "direct", schedule, sets=[str(collected)], pretraining=0.5)
    return folder / "run", trained(path, folder / "run")


def test_simulated_and_collected_labels_agree_with_plain_demodulation(rig, collected):
    batches = [photograph(render_cells(seed), 0, hazard_share=0) for seed in range(6)]
    batches += map(as_cells(rig), load_pairs(collected, None, print).pairs)
    for truth in (batch for batch in batches if batch.decodable.any()):
        phase = Demodulator()(truth.samples, truth.cell_maps)[1]
        assert wrap(phase - truth.disparity)[truth.decodable].abs().median() < 0.03


def test_the_paper_preset_has_the_papers_sizes():
    config = load_config("paper", {"sets": ["any"]}, {})
    with torch.device("meta"), torch.no_grad():
        network, image = build_network(config.network).eval(), torch.zeros(1, 1, 256, 256)
        assert network.encoder(network.stem(image)).shape == (1, 64, 128, 128)
    assert network.image_quantiser.codebook.shape == (512, 64)
    assert network.depth_quantiser.codebook.shape == (1024, 64) and len(network.unet.down) == 4
    schedule = config.schedule
    assert (schedule.epochs, schedule.batch, schedule.optimiser) == (161, 4, "adam")
    assert [schedule.pace(0, done) for done in (0, 0.5, 1)] == pytest.approx([1, 0.5, 0])


def test_every_preset_loads():
    for path in resource("config/train").glob("*.yaml"):
        assert load_config(path.stem, {"sets": ["any"]}, {}).schedule.batch in (4, 8)


def test_the_papers_stages_each_learn_and_the_latent_term_ramps_up(paper_run):
    folder, history = paper_run
    log = logged(folder)
    for tag in ("image_vqvae/l1", "depth_vqvae/l1"):
        assert min(log[tag][-3:]) < 0.8 * log[tag][0], tag
    assert log["depth/latent"][0] < 0.3 * log["depth/latent"][-1]
    assert history.codebook_usage.keys() == {"image_quantiser", "depth_quantiser"}


def test_the_vqvaes_stay_frozen_while_the_unet_trains(paper_run, collected, tmp_path):
    path = config_file(tmp_path, "direct", {"steps": 2}, sets=[str(collected)])
    history = trained(path, tmp_path / "tuned", start_from=str(paper_run[0]))
    before = load_checkpoint(paper_run[0] / "depth.safetensors")[0].state_dict()
    after = weights(tmp_path / "tuned")
    changed = {name.split(".")[0] for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"embed", "unet", "to_latent", "scale"} and len(history.budgets) == 2


def test_a_direct_model_exports_and_serves_its_own_rig_alone(rig, paper_run, collected, tmp_path):
    ssle("export", paper_run[0], "-o", model := tmp_path / "m.onnx")
    rectified = load_pairs(collected, None, print).pairs[0].rectified
    depth_m, stddev_m = DepthEstimator(rig, model).backend.run(rectified)
    relative = min(logged(paper_run[0])["depth/validation"])
    assert np.nanmedian(stddev_m / depth_m) == pytest.approx(relative, rel=1e-3)
    with pytest.raises(InputError, match="another rig"):
        DepthEstimator(random_rig(np.random.default_rng(0)), model)


def test_evaluation_scores_only_the_scenes_that_training_never_saw(paper_run, collected, tmp_path):
    path = config_file(tmp_path, "two_unets", {"steps": 1}, sets=[str(collected)])
    trained(path, baseline := tmp_path / "a|b")
    table = ssle(
        "evaluate", collected, paper_run[0], baseline, "shipped", "demodulation", "-o", tmp_path
    ).stdout
    report = json.loads((tmp_path / "scores.json").read_text())
    assert report["frames"] == ["phantom2-002_0000", "phantom2-002_0001"]
    shipped, plain = (report["methods"][name] for name in ("shipped", "demodulation"))
    assert shipped["mae_mm"] < min(plain["mae_mm"], 0.6) and shipped["coverage"] > 0.6
    assert "40 steps" in table and "a\\|b" in table and (tmp_path / "frames.png").exists()


def test_ssim_ignores_what_lies_outside_the_mask():
    torch.manual_seed(0)
    a, b = torch.rand(2, 1, 1, 32, 32)
    mask = (torch.arange(32) < 20).expand_as(a)
    assert masked_ssim(a, torch.where(mask, a, b), mask) == pytest.approx(1, abs=1e-4)
    assert abs(masked_ssim(a, b, mask)) < 0.2


def test_dead_codes_come_back_into_use():
    torch.manual_seed(0)
    quantiser, latent = Quantiser(4, 32, 4), (5 + torch.randn(1, 4, 30, 30)).requires_grad_()
    shares = []
    for _ in range(2):
        quantiser.quantise(latent)
        shares.append(quantiser.revive())
    assert shares[0] < 0.3 and shares[1] > 0.9


def test_a_killed_run_resumes_to_the_same_weights(collected, tmp_path):
    path = config_file(tmp_path, schedule={"steps": 40, "save_seconds": 0}, simulated_rigs=2)
    command = ("train", path, "--data", collected, "--device", "cpu", "-o")
    with subprocess.Popen([*SSLE, *map(str, command), tmp_path / "killed"]) as process:
        while not (tmp_path / "killed/depth.safetensors").exists() and process.poll() is None:
            time.sleep(0.01)
        time.sleep(0.2)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resuming after step" in ssle(*command, tmp_path / "killed").stderr
    trained(path, tmp_path / "whole", sets=[str(collected)])
    whole = weights(tmp_path / "whole")
    assert all(
        torch.equal(tensor, whole[name]) for name, tensor in weights(tmp_path / "killed").items()
    )
    log = logged(tmp_path / "whole")
    assert log["depth/validation"][-1] < log["depth/validation"][0] - 0.05


def test_a_finished_run_is_left_alone_and_never_claims_other_data(collected, tmp_path):
    shutil.copytree(collected, data := tmp_path / "set")
    path = config_file(tmp_path, "direct", {"steps": 1}, sets="set")
    trained(path, folder := tmp_path / "run")
    written = (folder / "depth.safetensors").stat().st_mtime_ns
    trained(path, folder)
    assert (folder / "depth.safetensors").stat().st_mtime_ns == written
    with pytest.raises(InputError, match=r"its pretraining: 0\.25, not 1"):
        trained(path, folder, pretraining=1)
    shutil.copy(data / "depth/phantom2-000_0000.png", data / "depth/phantom2-000_0001.png")
    with pytest.raises(InputError, match="differs in its sets"):
        trained(path, folder)
    shutil.copy(data / "images/phantom2-000_0000.png", data / "images/phantom2-002_0001.png")
    with pytest.raises(InputError, match=r"002_0001 is a copy of .*000_0000"):
        trained(path, tmp_path / "other")


def test_fine_tuning_that_only_harms_keeps_the_first_weights(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text("{simulated_rigs: 1, schedule: {steps: 3, batch: 2, learning_rate: 1}}")
    trained(path, tmp_path / "run", start_from="shipped")
    kept, shipped = (
        read_tensors(f / "depth.safetensors")[0] for f in (tmp_path / "run", resource("models"))
    )
    assert all(torch.equal(kept[name], shipped[name]) for name in shipped)
    assert not torch.equal(weights(tmp_path / "run")["output.weight"], shipped["output.weight"])


def test_other_frames_of_a_scene_that_was_trained_on_are_not_held_out(paper_run, collected):
    pair_set = load_pairs(collected, None, print)
    others = replace(pair_set, pairs=[replace(pair, digest="new") for pair in pair_set.pairs])
    method = own_method(str(paper_run[0]), pair_set.rig, "cpu")
    assert {pair.scene for pair in held_out(others, [method])} == {"phantom2-002"}


def test_two_processes_train_as_one_under_torchrun(paper_run, collected, tmp_path):
    path = config_file(tmp_path, "direct", {"steps": 4}, sets=[str(collected)])
    (script := tmp_path / "rank.py").write_text(
        "import os, torch\n"
        "from ssle_cli.main import ssle\n"
        "from torch.optim.optimizer import register_optimizer_step_post_hook as after_step\n"
        "sums = open(__file__ + os.environ['RANK'], 'w', 1)\n"
        "def total(adam): return [p.sum().item() for p in adam.param_groups[0]['params']]\n"
        "after_step(lambda optimiser, *_: print(total(optimiser), file=sums))\n"
        "ssle()\n"
    )
    torchrun = (
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    )
    command = (*torchrun, script, "train", path, "--device", "cpu", "-o", tmp_path / "run")
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0 and result.stderr.count("6 steps") == 1, result.stderr
    first, second = ((tmp_path / f"rank.py{rank}").read_text().splitlines() for rank in range(2))
    assert first == second and len(set(first)) == 12


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_keeps_the_phase_exact(tmp_path, precision, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    logs = {}
    for each in ("float32", precision):
        path = config_file(tmp_path, schedule={"steps": 2, "precision": each}, simulated_rigs=1)
        trained(path, tmp_path / each, device)
        logs[each] = logged(tmp_path / each)
    exact, mixed = logs.values()
    assert mixed["depth/phase"][0] == pytest.approx(exact["depth/phase"][0], abs=0.01)
    assert mixed["depth/vq"][0] != exact["depth/vq"][0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("schedule: {epocs: 3}\nsimulated_rigs: 1", "schedule.epocs: unknown key"),
        ("network: {kind: phase}", "nothing to train on"),
        ("{simulated_rigs: yes}", "simulated_rigs: should be a number"),
        ("- a list", "not a training config"),
        ("{start_from: c.yaml, simulated_rigs: 1}", "not a whole safetensors file"),
        ("{start_from: shipped, network: {cell_width: 2}, simulated_rigs: 1}", "another network"),
        ("{network: {kind: direct}, simulated_rigs: 1}", "learns one rig"),
        ("sets: [nowhere]", "nowhere/images: no such folder"),
    ],
)
def test_a_bad_config_is_refused_before_anything_is_written(tmp_path, text, words):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=words):
        trained(tmp_path / "c.yaml", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_checkpoint_of_the_first_release_opens(tmp_path):
    shipped = read_tensors(resource("models/depth.safetensors"))[0]
    sizes = {"cell_width": 16, "widths": [32, 48, 64, 96], "code_width": 8}
    config = json.dumps(sizes | {"image_codes": 64, "depth_codes": 64})
    save_file(shipped, tmp_path / "old", {"format_version": "1", "config": config})
    network, history = load_checkpoint(tmp_path / "old")
    assert torch.equal(network.output.weight, shipped["output.weight"]) and not history.seen


def test_a_fresh_export_matches_the_shipped_graph(rig, pipeline, turning, tmp_path):
    ssle("export", "shipped", "-o", tmp_path / "a.onnx")
    assert all(b"site-packages" not in file.read_bytes() for file in tmp_path.iterdir())
    assert (tmp_path / "a.safetensors").read_bytes() == resource(
        "models/depth.safetensors"
    ).read_bytes()
    assert DepthEstimator(rig, tmp_path / "a.onnx", backend="onnxruntime-int8").backend.source
    rectified = pipeline.rectifier.rectify(turning[0].image, turning[0].pose)
    fresh = DepthEstimator(rig, tmp_path / "a.onnx").estimate(rectified).depth_m
    difference = abs(fresh - pipeline.estimator.estimate(rectified).depth_m)
    assert np.isfinite(difference).mean() > 0.4 and np.nanpercentile(difference, 99) < 1e-5
