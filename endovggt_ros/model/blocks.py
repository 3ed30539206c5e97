"""The transformer block that every part uses. Attribute names are those of VGGT's state dict."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

ROPE_BASE = 100.0
Rope = tuple[Tensor, Tensor]
"""The cosine and the signed sine for each token and channel, `(tokens, head width)`."""


def rope_table(positions: Tensor, head_width: int) -> Rope:
    """For `(tokens, 2)` rows and columns. Half of a head's channels turn with each."""
    quarter = head_width // 4
    frequencies = ROPE_BASE ** (-torch.arange(quarter, device=positions.device) / quarter)
    angles = positions[:, :, None] * frequencies
    cos, sin = angles.cos(), angles.sin()
    return torch.cat((cos, cos), -1).flatten(1), torch.cat((-sin, sin), -1).flatten(1)


def _turn(x: Tensor, rope: Rope) -> Tensor:
    partners = x.unflatten(-1, (2, 2, -1)).flip(-2).flatten(-3)
    return x * rope[0] + partners * rope[1]


class Mlp(nn.Module):
    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(inputs, hidden), nn.Linear(hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(gelu(self.fc1(x)))


def zeroed(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, qk_norm: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.q_norm, self.k_norm = (
            nn.LayerNorm(width // heads) if qk_norm else nn.Identity() for _ in "qk"
        )

    def forward(self, x: Tensor, rope: Rope | None, bias: Tensor | None) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k = self.q_norm(q), self.k_norm(k)
        if rope:
            q, k = _turn(q, rope), _turn(k, rope)
        mixed = scaled_dot_product_attention(q.to(v.dtype), k.to(v.dtype), v, bias)
        return self.proj(mixed.transpose(1, 2).flatten(2))


class LayerScale(nn.Module):
    def __init__(self, width: int, start: float) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.full((width,), start))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gamma


class Block(nn.Module):
    def __init__(
        self, width: int, heads: int, scale: float, qk_norm: bool = False, eps: float = 1e-5
    ) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, eps), nn.LayerNorm(width, eps)
        self.attn, self.mlp = Attention(width, heads, qk_norm), Mlp(width, 4 * width, width)
        self.ls1, self.ls2 = LayerScale(width, scale), LayerScale(width, scale)

    def forward(self, x: Tensor, rope: Rope | None = None, bias: Tensor | None = None) -> Tensor:
        """`(batch, tokens, width)`; `bias` adds to the logits, `(batch, heads, tokens, tokens)`."""
        x = x + self.ls1(self.attn(self.norm1(x), rope, bias))
        return x + self.ls2(self.mlp(self.norm2(x)))
