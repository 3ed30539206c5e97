"""`python -m ssle_ros.training`: trains and exports the shipped depth model from nothing."""

from pathlib import Path

import torch
import typer
from tqdm import tqdm, trange

from ssle_common.files import make_folder
from ssle_ros.depth.network import DepthNetwork, NetworkConfig
from ssle_ros.training.data import render_examples
from ssle_ros.training.export import export_onnx, save_checkpoint
from ssle_ros.training.train import train


def main(output: Path, rigs: int = 7000, steps: int = 14000, device: str = "cpu") -> None:
    """Write depth.safetensors and depth.onnx into OUTPUT."""
    make_folder(output)
    torch.set_flush_denormal(True)
    pool = [render_examples(seed, device) for seed in trange(rigs, desc="rendering")]
    torch.manual_seed(0)
    network = DepthNetwork(NetworkConfig()).to(device)
    with tqdm(train(network, pool, steps, seed=0), "training", steps) as progress:
        for losses in progress:
            progress.set_postfix(losses, refresh=False)
    save_checkpoint(network, output / "depth.safetensors")
    export_onnx(network, output / "depth.onnx")


if __name__ == "__main__":
    typer.run(main)
