"""Where weights come from: the hub, a folder, or one of our checkpoints."""

import json
import logging
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from endovggt_ros.model.backbone import VGGT_PREFIX, Backbone
from endovggt_ros.model.config import LARGE, ModelConfig
from endovggt_ros.model.network import EndoVGGT
from ssle_common.errors import InputError, WorkError
from ssle_ros.training.checkpoint import checkpoint_path, read_tensors, write_tensors

CHECKPOINT, HUB_FILE = "endovggt.safetensors", "model.safetensors"
VGGT = "vggt"
UNUSED_VGGT_PARTS = (VGGT_PREFIX, "point_head.", "track_head.")


@dataclass(frozen=True)
class Record:
    budgets: list[str] = field(default_factory=list)
    """In words: of the first training, then of each fine-tuning. Empty if it was never trained."""
    seen: list[str] = field(default_factory=list)
    """The origin of each clip that it was trained or validated on."""


def save_network(network: EndoVGGT, record: Record, path: Path) -> None:
    """In half precision, and without the backbone."""
    weights = {name: tensor.half() for name, tensor in network.state_dict().items()}
    parts = {"endovggt": asdict(network.config), "record": asdict(record)}
    write_tensors(path, weights, {key: json.dumps(part) for key, part in parts.items()})


def load_network(name: str, backbone: str = "") -> tuple[EndoVGGT, Record]:
    """`VGGT`, or what `checkpoint_path` takes. `backbone` says where else its weights now are.

    Raises `InputError`, also for a network that was never trained.
    """
    moved: dict[str, Any] = {"backbone": backbone} if backbone else {}
    if name == VGGT:
        return from_vggt(replace(LARGE, **moved)).eval(), Record(["VGGT's own"])
    weights, metadata = read_tensors(path := checkpoint_path(name, CHECKPOINT))
    try:
        network = EndoVGGT(ModelConfig(**json.loads(metadata["endovggt"]) | moved))
        network.load_state_dict(weights)
        record = Record(**json.loads(metadata["record"]))
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a checkpoint of EndoVGGT") from error
    if not record.budgets or not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path}: this network is untrained, or its weights are not finite")
    return network.eval(), record


def from_vggt(config: ModelConfig) -> EndoVGGT:
    """With the weights of the VGGT that `config.backbone` names. DeGAT starts as the identity."""
    network, given = EndoVGGT(config), read_pretrained(config.backbone)
    weights = {k: v for k, v in given.items() if not k.startswith(UNUSED_VGGT_PARTS)}
    with torch.device("meta"):
        plain = EndoVGGT(replace(config, placement="none")).state_dict()
    for name in sorted(plain.keys() | weights.keys()):
        wanted, found = (
            list(each[name].shape) if name in each else "absent" for each in (plain, weights)
        )
        if wanted != found:
            raise InputError(
                f"{config.backbone}: not a VGGT of this size: {name} is {found}, not {wanted}"
            )
    network.load_state_dict(weights, strict=False)
    return network


def load_backbone(config: ModelConfig) -> Backbone:
    weights = read_pretrained(config.backbone)
    try:
        backbone = Backbone.from_weights(weights)
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{config.backbone}: holds neither a DINOv2 nor a VGGT") from error
    if (width := backbone.cls_token.shape[-1]) != config.backbone_width:
        raise InputError(f"{config.backbone}: is {width} wide, not {config.backbone_width}")
    return backbone


def read_pretrained(name: str) -> dict[str, Tensor]:
    """The `model.safetensors` of a folder, or else of that model of the hub."""
    path = Path(name) / HUB_FILE if Path(name).is_dir() else _downloaded(name)
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: missing, or not a whole safetensors file") from error


def _downloaded(name: str) -> Path:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # The weights must stay those that we trained on, and a robot may have no network.
        cached = try_to_load_from_cache(name, HUB_FILE)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, HUB_FILE))
    except Exception as error:  # The hub's errors share no narrower base.
        raise WorkError(
            f"{name}: is no folder, and cannot be fetched from the model hub "
            f"({type(error).__name__}); connect once, or give a folder with its {HUB_FILE} "
            "as the backbone"
        ) from error
