"""Camera tokens to poses and fields of view, by iterative refinement."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from endovggt_ros.model.blocks import Block, Mlp
from endovggt_ros.model.config import ModelConfig

CODE = 9
"""Of `T_camera_first`: translation, quaternion xyzw, then the fields of view in y and x."""
USUAL_CAMERA = (0, 0, 0, 0, 0, 0, 1, 1.25, 1.25)


class CameraHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width, self.iterations = 2 * config.width, config.camera_iterations
        self.token_norm, self.trunk_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.empty_pose_tokens = nn.Parameter(torch.zeros(1, 1, CODE))
        self.embed_pose = nn.Linear(CODE, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.trunk = nn.Sequential(
            *(Block(width, config.heads, config.layer_scale) for _ in range(config.camera_layers))
        )
        self.pose_branch = Mlp(width, width // 2, CODE)
        with torch.no_grad():
            self.pose_branch.fc2.weight.mul_(0.05)
            self.pose_branch.fc2.bias.copy_(torch.tensor(USUAL_CAMERA) / self.iterations)

    def forward(self, tokens: Tensor) -> Tensor:
        """`(clips, frames, 2 width)` to each iteration's `(iterations, clips, frames, CODE)`."""
        tokens = self.token_norm(tokens)
        normal = layer_norm(tokens, tokens.shape[-1:], eps=1e-6)
        codes: list[Tensor] = []
        for _ in range(self.iterations):
            given = codes[-1].detach() if codes else self.empty_pose_tokens
            shift, scale, gate = self.poseLN_modulation(self.embed_pose(given)).chunk(3, -1)
            mixed = self.trunk(tokens + gate * (normal * (1 + scale) + shift))
            step = self.pose_branch(self.trunk_norm(mixed)).float()
            codes.append(given + step if codes else step)
        stacked = torch.stack(codes)
        return torch.cat((stacked[..., :7], stacked[..., 7:].relu()), -1)
