"""The depth stage's own module on a GPU, in FP32."""

from pathlib import Path

import torch
from torch import Tensor

from ssle_ros.depth.backends.backend import CUDA
from ssle_ros.depth.backends.device import DeviceBackend
from ssle_ros.depth.carrier import Carrier
from ssle_ros.depth.model.stage import DepthStage
from ssle_ros.training.checkpoint import load_checkpoint


class TorchBackend(DeviceBackend):
    """Its weights lie beside the ONNX file, under the same name."""

    name = CUDA

    def __init__(self, model: Path, carrier: Carrier, device: str) -> None:
        super().__init__(carrier, device)
        network, _ = load_checkpoint(model.with_suffix(".safetensors"))
        self._stage = DepthStage(network).eval().requires_grad_(False).to(device)
        # TF32 would round the demodulation to 10 bits.
        matmul, torch.backends.cuda.matmul.allow_tf32 = torch.backends.cuda.matmul.allow_tf32, False
        try:
            with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False):
                self.capture()
        finally:
            torch.backends.cuda.matmul.allow_tf32 = matmul

    def compute(self) -> Tensor:
        return torch.stack(self._stage(**self.inputs))
