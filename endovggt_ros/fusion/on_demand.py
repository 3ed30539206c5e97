"""The network, loaded once a frame needs it. Stripes need neither it, nor torch, nor the hub."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from endovggt_ros.fusion.views import Unusable
from endovggt_ros.model.estimate import Estimate
from ssle_common.errors import WorkError
from ssle_common.extras import need
from ssle_common.rig import Optics, Rig
from ssle_ros.devices import torch_device

if TYPE_CHECKING:
    from endovggt_ros.model.predictor import Encoded, Predictor

USUAL = ("shipped", "", "auto")
AnyPredictor: TypeAlias = "Predictor | OnDemand"


class OnDemand:
    """Stands in for a `Predictor`. With no stripes to expect, or settings to check, it loads now.

    That raises `InputError` or `WorkError`.
    """

    def __init__(
        self, optics: Optics | None, model: str, backbone: str, device: str, threads: int = 0
    ) -> None:
        self._settings, self._threads = (model, backbone, device), threads
        self._predictor: Predictor | None = None
        self._failure = ""
        if self._settings != USUAL or not isinstance(optics, Rig):
            self._load()

    @property
    def loaded(self) -> bool:
        return self._predictor is not None

    def encode(self, image: np.ndarray) -> "Encoded":
        return self._get().encode(image)

    def predict(self, frames: "list[Encoded]", newest: bool = False) -> Estimate:
        return self._get().predict(frames, newest)

    def _get(self) -> "Predictor":
        """Raises `Unusable`, so that later frames with stripes still count."""
        if not (self._predictor or self._failure):
            try:
                self._load()
            except WorkError as error:
                self._failure = f"no stripes give depth, and the network cannot load: {error}"
        if self._predictor is None:
            raise Unusable(self._failure)
        return self._predictor

    def _load(self) -> None:
        need("reconstruct")
        import torch

        from endovggt_ros.model.predictor import Predictor

        if self._threads:
            torch.set_num_threads(self._threads)
        model, backbone, device = self._settings
        self._predictor = Predictor(model, backbone, torch_device(device))
