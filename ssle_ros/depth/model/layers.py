"""The parts that every network here is built from."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, interpolate, max_pool2d, normalize, relu


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def upsample(maps: Tensor, like: Tensor) -> Tensor:
    return interpolate(maps, like.shape[2:], mode="bilinear", align_corners=False)


def encoder(inputs: int, outputs: int) -> nn.Sequential:
    """To half the resolution."""
    return nn.Sequential(conv(inputs, outputs, 3, 2), nn.ReLU(), Residual(outputs))


def decoder(inputs: int, width: int) -> nn.Sequential:
    """To one channel at twice the resolution, from -1 to 1."""
    transposed = nn.ConvTranspose2d(width, 1, 2, 2)
    # Its four taps start alike, since differing ones would draw a chequer pattern.
    with torch.no_grad():
        transposed.weight[:] = torch.randn(width, 1, 1, 1) / width**0.5
        transposed.get_parameter("bias").zero_()
    return nn.Sequential(conv(inputs, width), nn.ReLU(), transposed, nn.Tanh())


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width), conv(width, width)
        nn.init.constant_(self.second.get_parameter("1.weight"), 0.3)

    def forward(self, maps: Tensor) -> Tensor:
        return relu(maps + self.second(relu(self.first(maps))))


class Quantiser(nn.Module):
    """Nearest-code lookup on the unit sphere. With no codes, the latent passes unquantised."""

    uses: Tensor
    """Of each code, in training since the last `revive`."""

    def __init__(self, width: int, codes: int, code_width: int) -> None:
        super().__init__()
        self.project = conv(width, code_width, 1)
        self.codebook = nn.Parameter(torch.randn(codes, code_width)) if codes else None
        self.register_buffer("uses", torch.zeros(codes, dtype=torch.long), persistent=False)
        self._last_latent = torch.empty(0, code_width)

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        return self.quantise(self.project(maps))

    def quantise(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """The quantised latent, and where gradients flow its codebook and commitment loss."""
        if self.codebook is None:
            return normalize(latent, dim=1), latent.new_zeros(())
        codes, latent = normalize(self.codebook, dim=1), latent.float().permute(0, 2, 3, 1)
        with torch.autocast(latent.device.type, enabled=False):
            index = (latent.detach() @ codes.detach().T).argmax(-1)
        nearest = embedding(index, codes)
        if not latent.requires_grad:
            return nearest.permute(0, 3, 1, 2), latent.new_zeros(())
        latent = normalize(latent, dim=-1)
        if self.training:
            self.uses += index.flatten().bincount(minlength=len(codes))
            self._last_latent = latent.detach().flatten(0, 2)
        loss = (nearest - latent.detach()).square() + 0.25 * (latent - nearest.detach()).square()
        straight_through = latent + (nearest - latent).detach()
        return straight_through.permute(0, 3, 1, 2), loss.mean()

    @torch.no_grad()
    def revive(self) -> float:
        """Move unused codes onto badly served latents of the last batch; return the used share."""
        assert self.codebook is not None
        dead = self.uses == 0
        fit = (self._last_latent @ normalize(self.codebook, dim=1).T).amax(1)
        spread = torch.linspace(0, len(fit) // 4, int(dead.sum()), device=fit.device).long()
        scale = self.codebook.norm(dim=1).mean()
        self.codebook[dead] = scale * self._last_latent[fit.argsort()[spread]]
        self.uses.zero_()
        return 1 - dead.float().mean().item()


class ResidualUNet(nn.Module):
    """Max-pooling down, bilinear up, skips, and a residual branch from every level."""

    def __init__(self, widths: tuple[int, ...], context: bool = False) -> None:
        """`context` lets the whole image reach every cell."""
        super().__init__()
        pairs, deepest = list(pairwise(widths)), widths[-1]
        self.down = nn.ModuleList(
            nn.Sequential(conv(a, b, 1), nn.ReLU(), Residual(b)) for a, b in pairs
        )
        self.narrow = nn.ModuleList(conv(b, a, 1) for a, b in pairs)
        self.up = nn.ModuleList(Residual(a) for a, _ in pairs)
        self.branch = nn.ModuleList(nn.Conv2d(b, widths[0], 1) for _, b in pairs[1:])
        self.has_context = context
        if context:
            self.context = nn.Sequential(
                nn.Conv2d(deepest, deepest, 1), nn.ReLU(), nn.Conv2d(deepest, deepest, 1)
            )
            self.bottom = Residual(deepest)

    def forward(self, maps: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(maps)
            maps = down(max_pool2d(maps, 2, ceil_mode=True))
        if self.has_context:
            maps = self.bottom(maps + self.context(maps.mean((2, 3), keepdim=True)))
        branch: Tensor | float = 0.0
        for level in range(len(skips) - 1, 0, -1):
            skip = skips[level]
            branch = upsample(branch + self.branch[level - 1](maps), skip)
            maps = self.up[level](skip + upsample(self.narrow[level](maps), skip))
        return self.up[0](skips[0] + upsample(self.narrow[0](maps) + branch, skips[0]))
