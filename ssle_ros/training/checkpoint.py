"""A trained network on disk, with the record of what it was trained on."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ssle_common.errors import InputError
from ssle_common.files import write_file
from ssle_common.resources import resource
from ssle_ros.depth.model.direct import DirectNetwork, ImageNetwork, TwoUNets
from ssle_ros.depth.model.network import NetworkConfig, PhaseNetwork

FORMAT_VERSION = "1"
SHIPPED, CHECKPOINT = "shipped", "depth.safetensors"
Network = PhaseNetwork | ImageNetwork


@dataclass(frozen=True)
class History:
    budgets: list[str] = field(default_factory=list)
    """In words: of the first training, then of each fine-tuning."""
    seen: list[str] = field(default_factory=list)
    """`PairSet.marks` of each frame that it was trained or validated on."""
    rig: str = ""
    """The digest of the one rig that it serves, if it does not serve all."""
    codebook_usage: dict[str, float] = field(default_factory=dict)


def build_network(config: NetworkConfig) -> Network:
    if config.kind == "phase":
        return PhaseNetwork(config)
    return DirectNetwork(config) if config.kind == "direct" else TwoUNets(config)


def checkpoint_path(name: str, file_name: str = CHECKPOINT) -> Path:
    """Of `SHIPPED`, of a training run's folder, or of the file itself."""
    path = resource("models") if name == SHIPPED else Path(name)
    return path / file_name if path.is_dir() else path


def save_checkpoint(network: Network, history: History, path: Path) -> None:
    parts = {"config": asdict(network.config), "history": asdict(history)}
    write_tensors(path, network.state_dict(), {k: json.dumps(v) for k, v in parts.items()})


def load_checkpoint(path: Path) -> tuple[Network, History]:
    """Raises `InputError`."""
    weights, metadata = read_tensors(path)
    try:
        network = build_network(NetworkConfig(**json.loads(metadata["config"])))
        network.load_state_dict(weights)
        return network.eval(), History(**json.loads(metadata.get("history", "{}")))
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a checkpoint of a depth network") from error


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    tensors = {name: tensor.contiguous() for name, tensor in tensors.items()}
    write_file(path, save(tensors, {"format_version": FORMAT_VERSION, **metadata}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format_version") != FORMAT_VERSION:
                raise InputError(f"{path}: not a checkpoint of format {FORMAT_VERSION}")
            return {name: file.get_tensor(name) for name in file.offset_keys()}, metadata
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path}: missing, or not a whole safetensors file") from error
