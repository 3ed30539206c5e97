"""The network: the paper's propositions, its placements, and the weights that it loads."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file

from endovggt_ros.model.backbone import IMAGENET_MEAN, IMAGENET_STD, VGGT_PREFIX, Backbone
from endovggt_ros.model.blocks import _turn, rope_table
from endovggt_ros.model.codes import decode_cameras, encode_cameras
from endovggt_ros.model.config import LARGE, PLACEMENTS, SMALL
from endovggt_ros.model.degat import BiasMlp, DeGAT
from endovggt_ros.model.loss import ALPHA, GAMMA, expected_error, losses, uncertainty
from endovggt_ros.model.network import EndoVGGT, Prediction
from endovggt_ros.model.weights import (
    Record,
    from_vggt,
    load_backbone,
    load_network,
    read_pretrained,
    save_network,
)
from ssle_common.errors import InputError
from ssle_common.robot.poses import from_vector

TINY = replace(
    LARGE,
    backbone_width=64,
    width=64,
    heads=2,
    layers=2,
    taps=(0, 0, 1, 1),
    level_widths=(8, 8, 8, 8),
    head_width=8,
    image_px=56,
    depth_px=56,
    camera_layers=1,
)


@st.composite
def graphs(draw):
    """A DeGAT with random weights, and patches for it."""
    torch.manual_seed(draw(st.integers(0, 10**6)))
    patches, width = draw(st.integers(3, 40)), draw(st.integers(2, 12))
    metric = draw(st.sampled_from(("cosine", "euclidean")))
    degat = DeGAT(width, draw(st.integers(1, patches - 1)), metric).requires_grad_(False)
    for parameter in degat.parameters():
        parameter.normal_()
    return degat, torch.randn(2, patches, width) * draw(st.floats(0.1, 3))


@given(graphs())
def test_weights_are_row_stochastic_over_the_k_nearest_others(graph):
    degat, x = graph
    weights, nearest = degat.weights(x), degat.graph(x)
    assert (weights >= 0).all() and torch.allclose(weights.sum(-1), torch.tensor(1.0), atol=1e-5)
    assert torch.allclose(weights.gather(2, nearest).sum(-1), torch.tensor(1.0), atol=1e-5)
    a, b = x[:, :, None], x[:, None]
    alike = torch.cosine_similarity(a, b, -1) if degat.metric == "cosine" else -(a - b).norm(dim=-1)
    alike.diagonal(dim1=1, dim2=2).fill_(-torch.inf)
    assert torch.allclose(alike.gather(2, nearest), alike.topk(degat.neighbours).values, atol=1e-4)


@given(graphs())
def test_the_update_is_the_papers_and_its_norm_is_bounded(graph):
    degat, x = graph
    frame, out, nearest = x[0], degat(x)[0], degat.graph(x)[0]
    values = degat.value(frame)[nearest]
    assert (out.norm(dim=1) <= frame.norm(dim=1) + values.norm(dim=2).amax(1) + 1e-4).all()

    joined = torch.cat((frame[:, None].expand_as(values), frame[nearest]), -1)
    projection = torch.cat(degat.project.weight.chunk(2), 1)
    logits = degat.score(torch.nn.functional.leaky_relu(joined @ projection.T, 0.2))
    expected = frame + torch.nn.functional.elu((logits.softmax(1) * values).sum(1))
    assert torch.allclose(out, expected, atol=1e-3)


@given(graphs())
def test_permuting_the_patches_permutes_the_result(graph):
    degat, x = graph
    degat, x, order = degat.double(), x.double(), torch.randperm(x.shape[1])
    assert torch.allclose(degat(x[:, order]), degat(x)[:, order])


@given(st.floats(1e-4, 10), st.floats(0.01, 100).filter(lambda factor: abs(factor - 1) > 0.01))
def test_the_best_confidence_is_alpha_over_gamma_times_the_squared_error(error, factor):
    squared = torch.tensor(error**2, dtype=torch.float64)
    best = ALPHA / (GAMMA * squared)
    assert uncertainty(squared, best) < uncertainty(squared, factor * best)
    assert expected_error(best).item() == pytest.approx(error)


def test_the_loss_has_the_papers_terms_and_ignores_unknown_depth():
    true = torch.tensor([[1.0, 1, 0]] * 3)[None, None]
    depth = torch.tensor([[1.0, 1.5, 99]] * 3)[None, None]
    cameras = torch.tensor([[[3.0, 0, 0, 0, 0, 0, 1, 1, 1]]])
    ours = torch.tensor([[[[1.0, 0, 0, 0, 0, 0, 1, 1, 1.25]]]])
    prediction = Prediction(depth, torch.full_like(depth, 2), ours)
    terms = {
        k: v.item() for k, v in losses(prediction, true, cameras, torch.tensor([True])).items()
    }
    expected = {
        "camera": 2.25,
        "depth": 0.125,
        "uncertainty": 0.25 - 0.2 * np.log(2),
        "gradient": 0.5,
    }
    assert terms == pytest.approx(expected)
    assert losses(prediction, true, cameras, torch.tensor([False]))["camera"] == pytest.approx(0.25)


def test_rope_depends_only_on_the_offset_between_two_patches():
    q, k = torch.randn(2, 1, 32, generator=torch.Generator().manual_seed(0))

    def logit(*positions):
        turned = _turn(torch.cat((q, k)), rope_table(torch.tensor(positions), 32))
        return float(turned[0] @ turned[1])

    assert logit((1, 2), (4, 9)) == pytest.approx(logit((6, 3), (9, 10)), abs=1e-4)
    assert logit((1, 2), (4, 9)) != pytest.approx(logit((2, 1), (9, 4)), abs=1e-2)


def test_the_bias_between_knots_is_that_of_the_mlp():
    torch.manual_seed(0)
    bias, distances = BiasMlp(TINY), torch.rand(500)
    torch.nn.init.normal_(bias.mlp[-1].weight, std=0.05)
    assert torch.allclose(bias.of(distances), bias.mlp(2 * distances[:, None] - 1), atol=2e-3)


@given(st.integers(0, 10**6))
def test_camera_codes_give_back_the_poses(seed):
    rng = np.random.default_rng(seed)
    T = np.array([np.eye(4), *(from_vector(*rng.normal(size=(2, 3))) for _ in range(3))])
    codes = encode_cameras(T, 0.7)
    assert (codes[:, 6] >= 0).all() and np.allclose(codes[1, :3], np.linalg.inv(T[1])[:3, 3])
    decoded, half_view = decode_cameras(codes)
    assert np.allclose(decoded, T) and half_view == pytest.approx(0.7)


@pytest.fixture(scope="module")
def tiny_vggt(tmp_path_factory):
    torch.manual_seed(0)
    weights = EndoVGGT(replace(TINY, placement="none")).state_dict()
    weights |= {VGGT_PREFIX + k: v for k, v in Backbone(64, 1, 4, 3).state_dict().items()}
    weights = {name: value + 0.05 * torch.randn_like(value) for name, value in weights.items()}
    folder = tmp_path_factory.mktemp("vggt")
    save_file(weights | {"track_head.any": torch.zeros(1)}, folder / "model.safetensors")
    return replace(TINY, backbone=str(folder))


@pytest.mark.parametrize("placement", PLACEMENTS[1:])
def test_each_placement_starts_as_plain_vggt_and_then_learns(tiny_vggt, placement):
    torch.manual_seed(1)
    images = torch.randint(255, (1, 2, 3, 56, 56), dtype=torch.uint8)
    inputs = images, load_backbone(tiny_vggt)(images[0])[None]
    plain = from_vggt(replace(tiny_vggt, placement="none"))(*inputs)
    network = from_vggt(replace(tiny_vggt, placement=placement))
    assert torch.allclose(network(*inputs).depth, plain.depth, atol=1e-5)
    assert torch.allclose(network(*inputs).cameras, plain.cameras, atol=1e-5)

    own = dict(network.aggregator.placed.named_parameters())
    before, optimiser = {n: p.clone() for n, p in own.items()}, torch.optim.Adam(own.values(), 0.05)
    for _ in range(4):
        output = network(*inputs)
        optimiser.zero_grad()
        (output.depth.mean() + output.cameras.sum()).backward()
        optimiser.step()
    assert [name for name in own if torch.equal(own[name], before[name])] == []
    assert not torch.allclose(output.depth, plain.depth, atol=1e-6)


def test_a_vggt_of_another_size_is_refused_by_name(tiny_vggt):
    with pytest.raises(InputError, match=r"frame_blocks\.2.*absent"):
        from_vggt(replace(tiny_vggt, layers=3))


def test_the_large_model_has_the_keys_and_shapes_of_vggt_1b(shared):
    expected = {}
    for line in (shared.parent / "vggt_keys.txt").read_text().splitlines():
        if match := re.fullmatch(r"([\w.]*)(?:\{(\d+)\.\.(\d+)\})?([\w.]*) \[(.*)\]", line):
            start, first, last, end, shape = match.groups()
            for index in range(int(first), int(last) + 1) if first else [""]:
                expected[f"{start}{index}{end}"] = tuple(map(int, shape.split(",")))
    with torch.device("meta"):
        weights = EndoVGGT(replace(LARGE, placement="none")).state_dict()
        weights |= {VGGT_PREFIX + k: v for k, v in Backbone(1024, 24, 4).state_dict().items()}
    assert len(expected) == 1210 + 69 + 62
    assert {name: tuple(tensor.shape) for name, tensor in weights.items()} == expected


def test_the_backbone_gives_the_features_of_the_hubs_own_code(predictor):
    import transformers

    images = torch.randint(255, (1, 3, 168, 168), generator=torch.Generator().manual_seed(0))
    mean, std = (torch.tensor(each)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_STD))
    shape = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
    weights = read_pretrained(SMALL.backbone)
    model = transformers.Dinov2Model.from_pretrained(None, config=shape, state_dict=weights)
    theirs = model((images / 255 - mean) / std)
    assert torch.allclose(load_backbone(SMALL)(images), theirs.last_hidden_state[:, 1:], atol=1e-3)


def test_an_untrained_or_foreign_checkpoint_is_refused(tmp_path):
    save_network(EndoVGGT(TINY), Record(), tmp_path / "endovggt.safetensors")
    with pytest.raises(InputError, match="untrained"):
        load_network(str(tmp_path))
    with pytest.raises(InputError, match="not a checkpoint of EndoVGGT"):
        load_network("models/depth.safetensors")
