"""Other ways to a depth image, and EndoVGGT's window. A time needs no trained weights."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ssle_cli.bench.job import Job, Row, peak_mb, timed
from ssle_cli.bench.stages import whole_frame
from ssle_common.errors import WorkError
from ssle_common.geometry import DEPTH_SIZE_PX
from ssle_ros.depth.backends.backend import AUTO, INT8, REFERENCE
from ssle_ros.depth.backends.choice import has_gpu
from ssle_ros.devices import torch_device

BUDGET_S = 6.0
WINDOW_FRAMES = 8
DISPARITIES = 16
"""The least that it takes, and enough for a baseline and a range like ours."""
DPT_LARGE = {
    "hidden_size": 1024,
    "num_hidden_layers": 24,
    "num_attention_heads": 16,
    "intermediate_size": 4096,
    "backbone_out_indices": [5, 11, 17, 23],
    "neck_hidden_sizes": [256, 512, 1024, 1024],
}
Work = Callable[[], object]


def subjects(folder: Path) -> list[Callable[[Job], list[Row]]]:
    """Each is for a process of its own, so that the memory is its own too."""
    paper = folder / "paper.onnx"
    works: dict[str, Callable[[Job], Work]] = {
        "StereoSGBM": partial(_stereo, cv2.STEREO_SGBM_MODE_SGBM),
        "StereoSGBM, 3-way": partial(_stereo, cv2.STEREO_SGBM_MODE_SGBM_3WAY),
        "paper's network, onnxruntime": partial(_paper_on_cpu, paper),
        **({"paper's network, eager FP32 on the GPU": _paper_on_gpu} if has_gpu() else {}),
        "DPT-Large, torch": _dpt_large,
        f"our EndoVGGT, {WINDOW_FRAMES} frames": _window,
    }
    return [
        partial(_export_paper, paper),
        *(partial(_ours, name) for name in (*[AUTO] * has_gpu(), REFERENCE, INT8)),
        *(partial(_time, *each) for each in works.items()),
    ]


def _ours(backend: str, job: Job) -> list[Row]:
    row = whole_frame(replace(job, backend=backend))
    return [replace(row, name=f"our whole frame, {row.more['backend']}", more={})]


def _time(name: str, prepare: Callable[[Job], Work], job: Job) -> list[Row]:
    return [Row.of(name, timed(prepare(job), job.repeats, BUDGET_S), peak_mb())]


def _small(job: Job) -> np.ndarray:
    return cv2.resize(next(job.images()), (DEPTH_SIZE_PX,) * 2, interpolation=cv2.INTER_AREA)


def _stereo(mode: int, job: Job) -> Work:
    """The matching alone, of a pair that is rectified and at our output's size already."""
    left = _small(job)
    matcher = cv2.StereoSGBM.create(0, DISPARITIES, 5, 200, 800, mode=mode)
    return partial(matcher.compute, left, np.roll(left, -DISPARITIES // 4, axis=1))


def _paper_network() -> Any:
    from ssle_ros.training.checkpoint import build_network
    from ssle_ros.training.config import load_config

    config = load_config("paper", {"sets": ["none"]}, {}).network
    assert config
    return build_network(config).eval().requires_grad_(False)


def _export_paper(path: Path, job: Job) -> list[Row]:
    from ssle_ros.training.export import export_module

    path.write_bytes(export_module(_paper_network(), {"image": _unit(job)}).SerializeToString())
    return []


def _unit(job: Job) -> np.ndarray:
    return _small(job)[None, None].astype(np.float32) / 127.5 - 1


def _paper_on_cpu(path: Path, job: Job) -> Work:
    import onnxruntime

    if not path.exists():
        raise WorkError("the paper's network has not been exported")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return partial(session.run, None, {"image": _unit(job)})


def _paper_on_gpu(job: Job) -> Work:
    import torch

    if torch_device("auto") != "cuda":
        raise WorkError("this torch cannot use the GPU")
    network, image = _paper_network().cuda(), torch.tensor(_unit(job))
    return lambda: network(image.cuda())[0].cpu()


def _dpt_large(job: Job) -> Work:
    import torch
    from transformers import DPTConfig, DPTForDepthEstimation

    torch.set_num_threads(job.threads)
    config, device = DPTConfig(**DPT_LARGE), torch_device("auto")
    network = DPTForDepthEstimation(config).eval().requires_grad_(False).to(device)
    image = torch.rand(1, 3, config.image_size, config.image_size)
    return lambda: network(image.to(device)).predicted_depth.cpu()


def _window(job: Job) -> Work:
    """From images to depths and cameras, the backbone included."""
    import torch

    from endovggt_ros.model.predictor import Predictor

    torch.set_num_threads(job.threads)
    predictor = Predictor(device=torch_device("auto"))
    size = (predictor.config.image_px,) * 2
    greys = (cv2.resize(image, size) for image in islice(job.images(), WINDOW_FRAMES))
    images = [cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB) for grey in greys]
    return lambda: predictor.predict(predictor.encode_all(images))
