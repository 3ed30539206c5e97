"""All that a killed run needs to go on, in one safetensors file."""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer

from ssle_common.errors import InputError
from ssle_ros.training.checkpoint import read_tensors, write_tensors


@dataclass
class Progress:
    stage: int = 0
    step: int = 0
    done: float = 0.0
    """The share of the stage."""
    stage_seconds: float = 0.0
    total_steps: int = 0
    total_frames: int = 0
    total_seconds: float = 0.0
    """Spent in steps, so without loading, validating and saving."""
    best: float | None = None
    """The lowest validation score."""
    best_step: int = 0
    codebook_usage: dict[str, float] = field(default_factory=dict)

    def next_stage(self) -> None:
        self.stage, self.step, self.done, self.stage_seconds = self.stage + 1, 0, 0.0, 0.0

    def count_step(self, seconds: float, frames: int) -> None:
        self.step, self.total_steps = self.step + 1, self.total_steps + 1
        self.stage_seconds += seconds
        self.total_seconds += seconds
        self.total_frames += frames


class SavedState:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        """Raises `InputError` if the file is of a run with other `settings`."""
        self._path, self._settings = path, json.dumps(settings)
        self._tensors, self._metadata = read_tensors(path) if path.exists() else ({}, {})
        if self._metadata and "settings" not in self._metadata:
            raise InputError(f"{path}: not the state of a training run")
        earlier = json.loads(self._metadata.get("settings", self._settings))
        for key, value in json.loads(self._settings).items():
            if earlier.get(key) != value:
                raise InputError(
                    f"{path.parent}: holds a run that differs in its {key}: {earlier.get(key)}, "
                    f"not {value}; resume it as it began, or choose another folder"
                )

    def restore_network(self, network: nn.Module) -> Progress:
        if self._tensors:
            for name, tensor in _all_tensors(network).items():
                tensor.copy_(self._tensors.pop(name))
        return Progress(**json.loads(self._metadata.get("progress", "{}")))

    def restore_optimisers(self, optimisers: list[Optimizer]) -> None:
        """Only the first call restores anything, since each stage has optimisers of its own."""
        states: list[dict] = [defaultdict(dict) for _ in optimisers]
        while self._tensors:
            name, tensor = self._tensors.popitem()
            number, parameter, key = name.split("/")
            states[int(number)][int(parameter)][key] = tensor
        for optimiser, state in zip(optimisers, states, strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def save(self, network: nn.Module, optimisers: list[Optimizer], progress: Progress) -> None:
        tensors = _all_tensors(network)
        for number, optimiser in enumerate(optimisers):
            for parameter, state in optimiser.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{key}": value for key, value in state.items()}
        metadata = {"settings": self._settings, "progress": json.dumps(asdict(progress))}
        write_tensors(self._path, tensors, metadata)


def _all_tensors(network: nn.Module) -> dict[str, Tensor]:
    """Unlike a state dict, with the counts of the codes' use."""
    return {n: t.detach() for n, t in chain(network.named_parameters(), network.named_buffers())}
