"""The SSLE paper's training: each VQ-VAE alone, then the U-Net between their latents."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d, normalize

from ssle_ros.depth.model.direct import DirectNetwork, ImageNetwork, TwoUNets
from ssle_ros.training.batches import Images, Source, masked_mean
from ssle_ros.training.trainer import Stage, Task

# The paper gives the form of its loss, but none of these three.
SSIM_WEIGHT = 0.2
LATENT_WEIGHT = 0.1
LATENT_RAMP = 0.5
"""The share of the stage over which the latent term rises from nothing."""
SSIM_WINDOW_PX, SSIM_SIGMA_PX = 11, 1.5


def paper_task(
    network: ImageNetwork, training: Source[Images], validation: Source[Images], pretraining: float
) -> Task:
    def validate() -> float:
        """The relative rms error, which the network also keeps as its uncertainty."""
        squares = count = 0.0
        for truth in validation.whole():
            depth_m = network.scale.to_metres(network(truth.image)[0])
            squares += (depth_m[truth.mask] / truth.depth_m[truth.mask] - 1).square().sum().item()
            count += truth.mask.sum().item()
        return network.scale.relative_stddev.fill_(math.sqrt(squares / count)).item()

    if isinstance(network, TwoUNets):
        stages = [Stage("depth", 1.0, [network], partial(_two_unets, network))]
    else:
        n = network
        image_parts = [n.stem, n.encoder, n.image_quantiser, n.image_decoder]
        depth_parts = [n.depth_encoder, n.depth_quantiser, n.depth_decoder]
        stages = [
            Stage("image_vqvae", pretraining, image_parts, partial(_image_vqvae, n)),
            Stage("depth_vqvae", pretraining, depth_parts, partial(_depth_vqvae, n)),
            Stage("depth", 1.0, [n.embed, n.unet, n.to_latent], partial(_unet, n)),
        ]
    return Task(network, [s for s in stages if s.length], len(training), training.batch, validate)


def masked_ssim(a: Tensor, b: Tensor, mask: Tensor) -> Tensor:
    """The mean SSIM of maps from -1 to 1. No pixel outside the mask enters any window."""
    offsets = torch.arange(SSIM_WINDOW_PX, device=a.device) - SSIM_WINDOW_PX // 2
    window = (-((offsets / SSIM_SIGMA_PX) ** 2) / 2).exp().expand(6, 1, 1, -1)
    a, b = (a.float() + 1) / 2, (b + 1) / 2
    with torch.autocast(a.device.type, enabled=False):
        sums = torch.cat((a, b, a * a, b * b, a * b, torch.ones_like(a)), 1) * mask
        for kernel in (window, window.mT):
            sums = conv2d(sums, kernel, padding="same", groups=6)
    mean_a, mean_b, aa, bb, ab = (sums[:, :5] / (sums[:, 5:] + 1e-9)).split(1, 1)
    squares, product = mean_a**2 + mean_b**2, mean_a * mean_b
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (ab - product) + 0.03**2) / (aa + bb - squares + 0.03**2)
    return masked_mean(brightness * structure, mask)


def _spatial(network: ImageNetwork, depth: Tensor, truth: Images) -> dict[str, Tensor]:
    wanted = network.scale.to_unit(truth.depth_m)
    return {
        "l1": masked_mean((depth - wanted).abs(), truth.mask),
        "ssim": SSIM_WEIGHT * (1 - masked_ssim(depth, wanted, truth.mask)),
    }


def _reference_latent(network: DirectNetwork, truth: Images) -> Tensor:
    return network.depth_encoder(torch.where(truth.mask, network.scale.to_unit(truth.depth_m), 1))


def _image_vqvae(network: DirectNetwork, truth: Images, _: float) -> dict[str, Tensor]:
    latent, vq_loss = network.encode_image(truth.image)
    return {"l1": (network.image_decoder(latent) - truth.image).abs().mean(), "vq": vq_loss}


def _depth_vqvae(network: DirectNetwork, truth: Images, _: float) -> dict[str, Tensor]:
    quantised, vq_loss = network.depth_quantiser(_reference_latent(network, truth))
    return _spatial(network, network.depth_decoder(quantised), truth) | {"vq": vq_loss}


def _unet(network: DirectNetwork, truth: Images, done: float) -> dict[str, Tensor]:
    latent = network.predict_latent(truth.image)
    wanted = normalize(network.depth_quantiser.project(_reference_latent(network, truth)).float())
    # Standardising both latents by the reference's statistics leaves only this division.
    gap = (normalize(latent.float()) - wanted).abs() / (wanted.std((0, 2, 3), keepdim=True) + 1e-3)
    weight = LATENT_WEIGHT * min(1.0, done / LATENT_RAMP)
    latent_loss = weight * masked_mean(gap.mean(1, keepdim=True), truth.mask[..., ::2, ::2])
    return _spatial(network, network.decode_depth(latent), truth) | {"latent": latent_loss}


def _two_unets(network: TwoUNets, truth: Images, _: float) -> dict[str, Tensor]:
    depth, mask_logit = network(truth.image)
    mask_loss = binary_cross_entropy_with_logits(mask_logit.float(), truth.mask.float())
    return _spatial(network, depth, truth) | {"mask": mask_loss}
