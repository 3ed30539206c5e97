"""The config file of `ssle endovggt train` and `ablate`."""

from dataclasses import asdict, field
from typing import Annotated, Any, ClassVar

from pydantic import Field
from pydantic.dataclasses import dataclass

from endovggt_ros.model.config import LARGE, SMALL, ModelConfig
from endovggt_ros.model.weights import VGGT
from ssle_common.fields import CHECKED, Integer, Number
from ssle_common.resources import resource
from ssle_ros.training.config import RunConfig, read_config

FIRST_TEST_SWEEP = 2 * 10**6
"""No training reaches the simulated sweeps from this seed on."""


@dataclass(frozen=True, config=CHECKED)
class SweepConfig(RunConfig):
    network: dict[str, Any] = field(default_factory=dict)
    """Changes to `SMALL`, or to `LARGE` when starting from VGGT."""
    frames: Annotated[Integer, Field(ge=1, le=64)] = 4
    """In a clip. The schedule's batch counts clips."""
    frame_step: Annotated[Integer, Field(ge=1, le=1000)] = 5
    """Between a clip's frames, in a recorded set."""
    simulated_sweeps: Annotated[Integer, Field(ge=0, le=10**6)] = 0
    stripes_share: Annotated[Number, Field(ge=0, le=1)] = 0.15
    NAMED_STARTS: ClassVar[tuple[str, ...]] = (*RunConfig.NAMED_STARTS, VGGT)

    def __post_init__(self) -> None:
        if not self.sets and not self.simulated_sweeps:
            raise ValueError("nothing to train on: give --data FOLDER, or set simulated_sweeps")
        if self.start_from not in ("", VGGT) and self.network.keys() - {"backbone"}:
            raise ValueError("a checkpoint brings its own network: only its backbone can be moved")
        self.new_network()

    def new_network(self) -> ModelConfig:
        return ModelConfig(**asdict(LARGE if self.start_from == VGGT else SMALL) | self.network)


def load_config(name: str, changes: dict[str, Any], schedule: dict[str, Any]) -> SweepConfig:
    return read_config(SweepConfig, resource("config/endovggt"), name, changes, schedule)
