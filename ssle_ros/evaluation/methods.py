"""The methods that can be scored: our models, plain demodulation, and models of the hub."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from PIL import Image
from torch import nn

from ssle_common.errors import InputError
from ssle_common.geometry import DEPTH_SIZE_PX
from ssle_common.rig import Rig
from ssle_ros.depth.backends.onnx_runtime import check_rig
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.estimator import DepthEstimator
from ssle_ros.depth.model.stage import DepthStage
from ssle_ros.evaluation.plain import PlainPhase
from ssle_ros.reference.pairs import Pair
from ssle_ros.training.checkpoint import SHIPPED, checkpoint_path, load_checkpoint

PLAIN = "demodulation"
Estimate = tuple[np.ndarray, np.ndarray | None]
"""Depth in metres, not positive where there is none, and its standard deviation if known."""


@dataclass(frozen=True)
class Method:
    name: str
    budget: str
    estimate: Callable[[Pair], Estimate]
    seen: frozenset[str] = frozenset()
    """As `History.seen`."""
    codebook_usage: dict[str, float] | None = None


def own_method(name: str, rig: Rig, device: str) -> Method:
    """`PLAIN`, `SHIPPED`, a checkpoint, or the folder of a training run."""
    if name == PLAIN:
        plain = _stage(PlainPhase(), rig, device)
        return Method(name, "none", lambda pair: (plain(pair)[0], None))
    path = checkpoint_path(name)
    network, history = load_checkpoint(path)
    check_rig(path, history.rig, rig)
    estimate = _as_in_the_node(rig) if name == SHIPPED else _stage(network, rig, device)
    budget = "; then ".join(history.budgets) or "not recorded"
    return Method(name, budget, estimate, frozenset(history.seen), history.codebook_usage)


def hub_method(name: str, device: str) -> Method:
    """Such a model knows no scale, so each frame gets the scale and shift that suit its truth."""
    predict = hub_depth(name, device)

    def estimate(pair: Pair) -> Estimate:
        return fitted(predict(pair.rectified, DEPTH_SIZE_PX), pair.depth_m), None

    return Method(name, "its makers'; scale and shift fitted to each frame's truth", estimate)


def hub_depth(name: str, device: str) -> Callable[[np.ndarray, int], np.ndarray]:
    """From a square image, grey or RGB, to its relative depth at the given size."""
    import transformers  # Slow to load, and an extra.

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        predict = transformers.pipeline(
            "depth-estimation", name, device=device, model_kwargs={"use_safetensors": True}
        )
    except Exception as error:  # The hub's errors share no narrower base.
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: cannot be loaded as a depth model: {reason}") from error

    def relative(image: np.ndarray, size_px: int) -> np.ndarray:
        depth = predict(Image.fromarray(image).convert("RGB"))["predicted_depth"].float().cpu()
        return cv2.resize(depth.numpy(), (size_px,) * 2, interpolation=cv2.INTER_AREA)

    return relative


def fitted(relative: np.ndarray, true_m: np.ndarray) -> np.ndarray:
    """As depth or as inverse depth, whichever fits better, since models differ in that."""
    mask = true_m > 0
    design = np.stack((relative - relative[mask].mean(), np.ones_like(relative)), -1).astype(float)
    fits = []
    for power in (1, -1):
        wanted = true_m[mask] ** power
        line = design @ np.linalg.lstsq(design[mask], wanted, rcond=None)[0]
        fits.append(line.clip(wanted.min(), wanted.max()) ** power)
    return min(fits, key=lambda depth_m: abs(depth_m - true_m)[mask].mean())


def _stage(network: nn.Module, rig: Rig, device: str) -> Callable[[Pair], Estimate]:
    stage = DepthStage(network).to(device).eval()
    maps = [torch.tensor(each, device=device) for each in vars(Carrier(rig).maps()).values()]

    @torch.no_grad()
    def estimate(pair: Pair) -> Estimate:
        depth_m, stddev_m = stage(torch.tensor(pair.rectified, device=device), *maps)
        return depth_m.cpu().numpy(), stddev_m.cpu().numpy()

    return estimate


def _as_in_the_node(rig: Rig) -> Callable[[Pair], Estimate]:
    estimator = DepthEstimator(rig)

    def estimate(pair: Pair) -> Estimate:
        estimator.reset()
        frame = estimator.estimate(pair.rectified)
        return frame.depth_m, frame.stddev_m

    return estimate
