"""Clips on disk, ready for the network. The backbone is frozen, so it runs once for each."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from endovggt_ros.data.clip import Clip, ClipRef
from endovggt_ros.model.backbone import Backbone
from endovggt_ros.model.codes import encode_cameras, network_image
from endovggt_ros.model.config import ModelConfig
from endovggt_ros.model.weights import load_backbone
from ssle_common.files import make_folder
from ssle_ros.training.batches import Batch
from ssle_ros.training.checkpoint import read_tensors, write_tensors

OVERSAMPLING = 8 / 7
"""Clips load a little larger than the network's input, as frames reach it shrunk from more."""


@dataclass(frozen=True)
class Clips(Batch):
    """The inputs of `EndoVGGT`, then the truth for `losses`. The first axis counts clips."""

    images: Tensor
    features: Tensor
    depth: Tensor
    cameras: Tensor
    one_unit: Tensor


class ClipStore:
    """A `Source` of `Clips`."""

    def __init__(
        self, clips: list[ClipRef], config: ModelConfig, folder: Path, device: str
    ) -> None:
        self._clips, self._config, self._folder, self._device = clips, config, folder, device

    def __len__(self) -> int:
        return len(self._clips)

    def prepare(self, part: slice = slice(None)) -> None:
        """Write those that are not on disk yet."""
        if not (missing := [clip for clip in self._clips[part] if not self._path(clip).exists()]):
            return
        make_folder(self._folder)
        backbone = load_backbone(self._config).to(self._device)
        for clip in tqdm(missing, "preparing", unit="clip", delay=1, disable=None):
            loaded = clip.load(round(OVERSAMPLING * self._config.image_px))
            write_tensors(self._path(clip), self._tensors(loaded, backbone), {})

    def batch(self, rng: np.random.Generator, count: int) -> Clips:
        return Clips.join([self._read(self._clips[i]) for i in rng.integers(len(self), size=count)])

    def whole(self) -> Iterator[Clips]:
        return map(self._read, self._clips)

    def _tensors(self, clip: Clip, backbone: Backbone) -> dict[str, Tensor]:
        clip, config = clip.normalised(), self._config
        images = torch.tensor(np.stack([network_image(image, config) for image in clip.images]))
        return {
            "images": images,
            "features": backbone(images.to(self._device)).half().cpu(),
            "depth": torch.tensor(clip.depth_at(config.depth_px)).float(),
            "cameras": torch.tensor(encode_cameras(clip.T_world_camera, clip.half_view)).float(),
            "one_unit": torch.tensor(clip.one_unit),
        }

    def _read(self, clip: ClipRef) -> Clips:
        tensors = read_tensors(self._path(clip))[0]
        return Clips(**{name: tensor[None] for name, tensor in tensors.items()}).to(self._device)

    def _path(self, clip: ClipRef) -> Path:
        c = self._config
        key = f"{clip.name} {c.backbone} {c.image_px} {c.depth_px} {c.reads_pixels}"
        return self._folder / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.safetensors"
