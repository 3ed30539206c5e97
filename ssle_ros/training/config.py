"""The training config file."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field
from pydantic.dataclasses import dataclass

from ssle_common.errors import InputError
from ssle_common.fields import CHECKED, Integer, Number, validated
from ssle_common.resources import resource
from ssle_common.yaml_files import read_yaml
from ssle_ros.depth.model.network import NetworkConfig
from ssle_ros.training.checkpoint import SHIPPED

WARM_UP_STEPS = 50
Count = Annotated[Integer, Field(ge=1, le=10**9)]


@dataclass(frozen=True, config=CHECKED)
class Schedule:
    epochs: Count = 8
    steps: Count | None = None
    """In place of `epochs`."""
    minutes: Annotated[Number, Field(gt=0)] | None = None
    """The whole schedule is squeezed into this time, if it would take longer."""
    batch: Annotated[Integer, Field(ge=1, le=4096)] = 8
    """Over all processes."""
    optimiser: Literal["adam", "muon"] = "muon"
    learning_rate: Annotated[Number, Field(gt=0, le=1)] = 0.003
    decay: Literal["cosine", "trapezoid"] = "trapezoid"
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    seed: Annotated[Integer, Field(ge=0, lt=2**31)] = 0
    save_seconds: Annotated[Number, Field(ge=0)] = 60.0

    def pace(self, step: int, done: float) -> float:
        """The learning rate's share of its peak."""
        if self.decay == "cosine":
            return (1 + math.cos(math.pi * done)) / 2
        return min((step + 1) / WARM_UP_STEPS, 1.0, 1.5 * (1 - done))


@dataclass(frozen=True, config=CHECKED)
class RunConfig:
    """What the training of every network takes."""

    start_from: str = ""
    """A checkpoint to fine-tune, or one of `NAMED_STARTS`. It brings its own network."""
    sets: tuple[str, ...] = ()
    schedule: Schedule = Schedule()
    NAMED_STARTS: ClassVar[tuple[str, ...]] = ("", SHIPPED)


Config = TypeVar("Config", bound=RunConfig)


@dataclass(frozen=True, config=CHECKED)
class TrainConfig(RunConfig):
    network: NetworkConfig | None = None
    simulated_rigs: Annotated[Integer, Field(ge=0, le=10**6)] = 0
    first_rig_seed: Annotated[Integer, Field(ge=0, lt=2**31)] = 0
    pretraining: Annotated[Number, Field(ge=0, le=10)] = 0.25
    """The length of each VQ-VAE's own stage, against the U-Net's."""

    def __post_init__(self) -> None:
        if not self.sets and not self.simulated_rigs:
            raise ValueError("nothing to train on: give --data SET, or set simulated_rigs")


def load_config(name: str, changes: dict[str, Any], schedule: dict[str, Any]) -> TrainConfig:
    return read_config(TrainConfig, resource("config/train"), name, changes, schedule)


def read_config(
    kind: type[Config],
    preset_folder: Path,
    name: str,
    changes: dict[str, Any],
    schedule: dict[str, Any],
) -> Config:
    """A file or a preset, with these keys changed. Its own paths count from its folder."""
    presets = {path.stem: path for path in sorted(preset_folder.glob("*.yaml"))}
    path = presets.get(name, Path(name))
    if not path.is_file():
        raise InputError(f"{name}: neither a config file nor one of {', '.join(presets)}")
    content = read_yaml(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a training config: it must map keys to values")
    content = {key: value for key, value in content.items() if value is not None} | changes
    if isinstance(content.get("sets"), str):
        content["sets"] = [content["sets"]]
    if isinstance(content.setdefault("schedule", {}), dict):
        content["schedule"] |= schedule
    config = validated(kind, content, path)

    def located(key: str, given: str) -> str:
        folder = Path() if key in changes else path.parent
        return str((folder / Path(given).expanduser()).resolve())

    start = config.start_from
    paths = {
        "sets": tuple(located("sets", given) for given in config.sets),
        "start_from": start if start in kind.NAMED_STARTS else located("start_from", start),
    }
    return validated(kind, asdict(config) | paths, path)
