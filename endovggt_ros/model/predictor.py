"""The backbone and the network together, on NumPy arrays."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from endovggt_ros.model.codes import decode_cameras, network_image
from endovggt_ros.model.estimate import Estimate
from endovggt_ros.model.loss import expected_error
from endovggt_ros.model.weights import load_backbone, load_network
from ssle_ros.training.checkpoint import SHIPPED

Encoded = tuple[Tensor, Tensor]
"""One frame as the network takes it, and the backbone's features of it."""


class Predictor:
    loaded = True
    """As `OnDemand` has it."""

    def __init__(
        self,
        model: str = SHIPPED,
        backbone: str = "",
        device: str = "cpu",
        half: bool | None = None,
    ) -> None:
        """Raises `InputError` for a bad or untrained model, and `WorkError` with no hub.

        `half` runs the transformers in bf16; by default on a GPU that has it.
        """
        network, self.record = load_network(model, backbone)
        self.config, self._device = network.config, device
        kind = torch.device(device).type
        if half is None:
            half = kind == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self._precision = partial(torch.autocast, kind, torch.bfloat16, half)
        self._network, self._backbone = network.to(device), load_backbone(self.config).to(device)

    def encode(self, image: np.ndarray) -> Encoded:
        """A square RGB image, 0 outside its field. Keep the result: this is most of the work."""
        return self.encode_all([image])[0]

    @torch.inference_mode()
    def encode_all(self, images: list[np.ndarray]) -> list[Encoded]:
        """As one batch, which a GPU takes in about the time of one image."""
        batch = np.stack([network_image(image, self.config) for image in images])
        pixels = torch.tensor(batch, device=self._device)
        with self._precision():
            return list(zip(pixels, self._backbone(pixels), strict=True))

    @torch.inference_mode()
    def predict(self, frames: list[Encoded], newest: bool = False) -> Estimate:
        """With `newest`, only the last frame gets its depth."""
        # It has never seen a frame alone, but it has seen a camera that hardly moves.
        given = frames * 2 if len(frames) == 1 else frames
        images, features = (torch.stack(part)[None] for part in zip(*given, strict=True))
        with self._precision():
            output = self._network(images, features, newest)
        depth, stddev, codes = (
            each[0, : len(frames)].cpu().numpy()
            for each in (output.depth, expected_error(output.confidence), output.cameras[-1])
        )
        return Estimate(depth, stddev, *decode_cameras(codes.astype(float)))
