"""Deformation-aware graph attention, and the seven places where the paper puts it."""

import torch
from torch import Tensor, nn
from torch.nn.functional import elu, leaky_relu, normalize, pad

from endovggt_ros.model.blocks import Mlp, zeroed
from endovggt_ros.model.config import ModelConfig

BUCKETS, BIAS_HIDDEN, BIAS_KNOTS = 8, 512, 129


class DeGAT(nn.Module):
    """Each patch gathers from the patches that look most like it, wherever they lie.

    It starts as the identity.
    """

    def __init__(self, width: int, neighbours: int, metric: str = "cosine") -> None:
        super().__init__()
        self.neighbours, self.metric = neighbours, metric
        # The paper's projection of a joined pair is the sum of these two halves.
        self.project = nn.Linear(width, 2 * width, bias=False)
        self.score = nn.Linear(width, 1, bias=False)
        self.value = zeroed(nn.Linear(width, width, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        """`(frames, patches, width)` to the same."""
        return x + elu(self.weights(x) @ self.value(x))

    def weights(self, x: Tensor) -> Tensor:
        """`(frames, patches, patches)`: each row shares 1 among that patch's neighbours."""
        nearest = self.graph(x)
        centre, neighbour = self.project(x).chunk(2, -1)
        frames = torch.arange(len(x), device=x.device)[:, None, None]
        logits = self.score(leaky_relu(centre[:, :, None] + neighbour[frames, nearest], 0.2))
        shares = logits[..., 0].softmax(-1)
        return shares.new_zeros(*nearest.shape[:2], x.shape[1]).scatter(2, nearest, shares)

    @torch.no_grad()
    def graph(self, x: Tensor) -> Tensor:
        """`(frames, patches, neighbours)` indices, never a patch's own."""
        # Between unit vectors, the nearest are those of the greatest cosine.
        x = normalize(x.float(), dim=-1) if self.metric == "cosine" else x.float()
        distances = torch.cdist(x, x)
        distances.diagonal(dim1=1, dim2=2).fill_(torch.inf)
        return distances.topk(self.neighbours, largest=False).indices


class Placed(nn.Module):
    """The points at which a placement can act on the aggregator. This one acts at none.

    Patches are `(frames, patches, width)`, and camera tokens `(frames, 1, width)`. Every placement
    starts by changing nothing, so that pretrained weights keep their result.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def before(self, patches: Tensor) -> Tensor:
        return patches

    def camera(self, token: Tensor, patches: Tensor) -> Tensor:
        return token

    def bias(self, patches: Tensor, special_tokens: int) -> Tensor | None:
        """For the logits of the frame blocks."""
        return None

    def after(self, patches: Tensor) -> Tensor:
        """These are twice as wide."""
        return patches


def _degat(config: ModelConfig, times: int = 1) -> DeGAT:
    return DeGAT(times * config.width, config.neighbours, config.metric)


def _silent_mlp(inputs: int, outputs: int) -> Mlp:
    mlp = Mlp(inputs, inputs, outputs)
    zeroed(mlp.fc2)
    return mlp


class Before(Placed):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.degat = _degat(config)

    def before(self, patches: Tensor) -> Tensor:
        return self.degat(patches)


class After(Placed):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.degat = _degat(config, 2)

    def after(self, patches: Tensor) -> Tensor:
        return self.degat(patches)


class CameraBias(Placed):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.degat, self.mlp = _degat(config), _silent_mlp(config.width, config.width)

    def camera(self, token: Tensor, patches: Tensor) -> Tensor:
        return token + self.mlp(self.degat(patches).mean(1, keepdim=True))


class CameraFilm(Placed):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.degat, self.mlp = _degat(config), _silent_mlp(config.width, 2 * config.width)

    def camera(self, token: Tensor, patches: Tensor) -> Tensor:
        scale, shift = self.mlp(self.degat(patches).mean(1, keepdim=True)).chunk(2, -1)
        return token * (1 + scale) + shift


class CameraCross(Placed):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.degat, self.mlp = _degat(config), _silent_mlp(config.width, config.width)
        self.attention = nn.MultiheadAttention(config.width, config.heads, batch_first=True)
        zeroed(self.attention.out_proj)

    def camera(self, token: Tensor, patches: Tensor) -> Tensor:
        refined = self.degat(patches)
        token = token + self.attention(token, refined, refined, need_weights=False)[0]
        return token + self.mlp(token)


class _DistanceBias(Placed):
    """A bias for each head, as a function of how unlike two patches are."""

    def bias(self, patches: Tensor, special_tokens: int) -> Tensor:
        with torch.no_grad():
            distances = torch.cdist(patches.float(), patches.float()).log1p()
            distances /= distances.amax((1, 2), keepdim=True) + 1e-6
        return pad(self.of(distances).permute(0, 3, 1, 2), (special_tokens, 0) * 2)

    def of(self, distances: Tensor) -> Tensor:
        """Distances from 0 to below 1, to the same shape with an axis of heads."""
        raise NotImplementedError


class BiasTable(_DistanceBias):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.table = nn.Embedding.from_pretrained(torch.zeros(BUCKETS, config.heads), freeze=False)

    def of(self, distances: Tensor) -> Tensor:
        return self.table((distances * BUCKETS).long().clamp(max=BUCKETS - 1))


class BiasMlp(_DistanceBias):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        last = zeroed(nn.Linear(BIAS_HIDDEN, config.heads))
        self.mlp = nn.Sequential(nn.Linear(1, BIAS_HIDDEN), nn.ReLU(), last)

    def of(self, distances: Tensor) -> Tensor:
        # On every pair of the large model's patches, the hidden layer would take 4 GB a frame. It
        # has one input, so it is run on knots and interpolated.
        knots = self.mlp(torch.linspace(-1, 1, BIAS_KNOTS, device=distances.device)[:, None])
        places = distances * (BIAS_KNOTS - 1)
        below = places.long().clamp(max=BIAS_KNOTS - 2)
        low, high = (nn.functional.embedding(index, knots.float()) for index in (below, below + 1))
        return torch.lerp(low, high, (places - below)[..., None])


PLACED: dict[str, type[Placed]] = {
    "none": Placed,
    "camera_bias": CameraBias,
    "camera_film": CameraFilm,
    "camera_cross": CameraCross,
    "bias_table": BiasTable,
    "bias_mlp": BiasMlp,
    "before": Before,
    "after": After,
}
