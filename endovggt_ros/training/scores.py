"""How near a prediction comes: in depth, in its path, and in views rendered from its cloud."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torchmetrics.functional.image import (
    peak_signal_noise_ratio,
    structural_similarity_index_measure,
)

from endovggt_ros.data.clip import Clip, camera_for, unproject
from endovggt_ros.fusion.render import render
from endovggt_ros.model.estimate import Estimate
from ssle_common.errors import WorkError
from ssle_common.robot.poses import apply, rotation_of
from ssle_ros.evaluation.methods import fitted

Lpips = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
MIN_PIXELS = 100


def depth_scores(depths: np.ndarray, true: np.ndarray, one_scale: bool) -> dict[str, float]:
    """Mean relative errors over a clip. `one_scale` adds that of one scale for all frames."""
    frames = [(d, t) for d, t in zip(depths, true, strict=True) if (t > 0).sum() >= MIN_PIXELS]
    if not frames:
        return {}
    truth = np.concatenate([t[t > 0] for _, t in frames])
    fits = {"depth_fitted": np.concatenate([fitted(d, t)[t > 0] for d, t in frames])}
    if one_scale:
        ours = np.concatenate([d[t > 0] for d, t in frames])
        fits["depth_scaled"] = ours * np.median(truth / ours)
    return {name: float(np.mean(abs(fit - truth) / truth)) for name, fit in fits.items()}


def path_scores(T_world_camera: np.ndarray, T_true: np.ndarray) -> dict[str, float]:
    """The trajectory error after the best similarity, and the error of each turn from the first.

    The first is a share of the true positions' spread, so that a camera that never moves scores 1.
    """
    ours, true = (np.linalg.inv(T[0]) @ T for T in (T_world_camera, T_true))
    turns = (
        (rotation_of(ours[1:]).inv() * rotation_of(true[1:])).magnitude() if len(ours) > 1 else ()
    )
    scores = {"turn_deg": float(np.degrees(np.mean(turns)))} if len(turns) else {}
    a, b = (T[:, :3, 3] - T[:, :3, 3].mean(0) for T in (ours, true))
    if (spread := np.linalg.norm(b)) > 0:
        U, singular, Vt = np.linalg.svd(b.T @ a)
        singular[-1] *= np.sign(np.linalg.det(U @ Vt))
        explained = singular.sum() ** 2 / max((a * a).sum(), 1e-30)
        scores["path"] = float(np.sqrt(max(0, spread**2 - explained)) / spread)
    return scores


def view_scores(clip: Clip, estimate: Estimate, lpips: Lpips | None) -> dict[str, float]:
    """The middle frame, against the cloud of the others seen from its predicted pose.

    Its own points would reproduce it exactly, whatever their depth. Only covered pixels count.
    """
    size_px, middle = clip.images.shape[1], len(clip.images) // 2
    T_view_first = np.linalg.inv(estimate.T_first_camera[middle])
    points, colors = [np.empty((0, 3), np.float32)], [np.empty((0, 3), np.uint8)]
    for index, (image, depth) in enumerate(zip(clip.images, estimate.depth, strict=True)):
        if index != middle:
            own = unproject(cv2.resize(depth, (size_px,) * 2), estimate.half_view)[image.any(-1)]
            points.append(apply(T_view_first @ estimate.T_first_camera[index], own))
            colors.append(image[image.any(-1)])
    camera = camera_for(size_px, estimate.half_view)
    view, depth = render(np.concatenate(points), np.concatenate(colors), camera)
    mask = torch.tensor(np.isfinite(depth) & clip.images[middle].any(-1))
    if mask.sum() < MIN_PIXELS:
        return {}
    ours, true = (
        torch.tensor(i).permute(2, 0, 1)[None] * mask / 255 for i in (view, clip.images[middle])
    )
    ssim = structural_similarity_index_measure(ours, true, data_range=1.0, return_full_image=True)[
        1
    ]
    psnr = peak_signal_noise_ratio(ours[..., mask], true[..., mask], data_range=1.0)
    scores = {"psnr_db": float(psnr.clamp(max=60)), "ssim": float(ssim[..., mask].mean())}
    return scores | ({"lpips": float(lpips(ours, true))} if lpips else {})


def load_lpips() -> Lpips:
    """Raises `WorkError` without torchvision, or without a way to fetch its AlexNet."""
    try:
        from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

        return LearnedPerceptualImagePatchSimilarity("alex", normalize=True)
    except (ImportError, OSError, RuntimeError) as error:
        raise WorkError(
            "LPIPS is left out: it needs torchvision, and a download of AlexNet"
        ) from error
