"""DeformConv, MaxRoiPool, determinants, inverses and Multinomial, against ONNX Runtime."""

import numpy as np
import pytest
from models import Graph, assert_close
from onnx.reference import ReferenceEvaluator

import pith

f32 = np.float32


def deform_conv(g, rank, is_plain=False):
    groups, offset_groups = g.rng.integers(1, 4, 2)
    kernel, strides, dilations = g.rng.integers(1, [[4], [3], [3]], (3, rank))
    pads, sizes = g.rng.integers(0, 3, 2 * rank), g.rng.integers(5, 14 if rank < 3 else 7, rank)
    channels, outputs = groups * offset_groups * g.rng.choice([1, 3, 17]), groups * g.rng.choice([1, 5, 40])
    result = (sizes + pads.reshape(2, -1).sum(0) - (kernel - 1) * dilations - 1) // strides + 1
    samples = offset_groups * kernel.prod()
    x = g.input((2, channels, *sizes), ["N", int(channels), *[None] * rank])
    weights = g.noise(outputs, channels // groups, *kernel) / f32(np.sqrt(channels * kernel.prod()))
    offsets = g.noise(2, samples * rank, *result) * 2
    offsets = np.where(g.noise(*offsets.shape) > 1, offsets.round(), offsets)
    bias = g.noise(outputs) if g.rng.random() < 0.7 else None
    window = {"strides": strides, "dilations": dilations, "pads": pads, "group": groups}
    if is_plain:
        deformed = g.DeformConv(x, weights, g.input(offsets * 0), bias, offset_group=offset_groups, **window)
        return deformed, g.Conv(x, weights, bias, **window)
    mask = g.input((2, samples, *result)) if g.rng.random() < 0.7 else None
    weights = g.input(weights) if g.rng.random() < 0.3 else weights
    return g.DeformConv(x, weights, g.input(offsets), bias, mask, offset_group=offset_groups, **window)


@pytest.mark.parametrize("seed", range(30))
def test_deform_conv(seed):
    g = Graph(22, seed)
    g.check(deform_conv(g, 2), threads=1 + seed % 2)


@pytest.mark.parametrize("seed", range(8))
def test_deform_conv_without_offsets_is_conv_on_lines_and_volumes(seed):
    g = Graph(22, seed)
    deformed, plain = pith.InferenceSession(g.model(*deform_conv(g, 1 + seed % 2 * 2, True))).run(None, g.feed)
    assert_close([deformed], [plain])


def test_deform_conv_moves_a_volume_along_each_axis():
    g = Graph(22)
    x = g.noise(1, 1, 3, 4, 5)
    offsets = np.broadcast_to(f32([1, -2, 0.25]).reshape(1, 3, 1, 1, 1), (1, 3, 3, 4, 5))
    y = g.DeformConv(g.input(x), np.ones((1,) * 5, f32), g.input(offsets))
    moved = np.pad(x, [(0, 0), (0, 0), (0, 1), (2, 0), (0, 1)])[:, :, 1:, :4]
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), [0.75 * moved[..., :5] + 0.25 * moved[..., 1:]])


def test_deform_conv_samples_nothing_at_wild_offsets_and_checks_their_shape():
    g = Graph(22)
    offsets = g.input(np.resize(f32([np.nan, np.inf, -1e30, 3e9]), (1, 2, 2, 2)), [1, None, 2, 2])
    session = pith.InferenceSession(g.model(g.DeformConv(g.input((1, 1, 2, 2)), g.noise(1, 1, 1, 1), offsets)))
    assert not session.run(None, g.feed)[0].any()
    with pytest.raises(pith.Error, match="needs offsets of shape"):
        session.run(None, g.feed | {offsets: g.noise(1, 1, 2, 2)})


@pytest.mark.parametrize("scale", [1.0, 0.5, 0.0625])
@pytest.mark.parametrize("bins", [(1, 1), (2, 3), (7, 7)])
def test_max_roi_pool(bins, scale):
    g = Graph()
    corners = g.rng.integers(-8, 40, (60, 4)) / 2 / scale  # Also outside, upside down, and on ties.
    boxes = g.input(f32(np.column_stack([g.rng.integers(0, 2, 60), corners])))
    g.check(g.MaxRoiPool(g.input((2, 5, 13, 17)), boxes, pooled_shape=bins, spatial_scale=scale))


@pytest.mark.parametrize("box", [[1, 0, 0, 1, 1], [np.nan, 0, 0, 1, 1], [0, 0, np.inf, 1, 1]])
def test_max_roi_pool_refuses_a_wild_box(box):
    g = Graph()
    y = g.MaxRoiPool(g.input((1, 1, 4, 4)), g.input(f32([box])), pooled_shape=[2, 2])
    with pytest.raises(pith.Error, match="box 0"):
        pith.InferenceSession(g.model(y)).run(None, g.feed)


@pytest.mark.parametrize("shape", [(1, 1), (5, 2, 2), (2, 3, 4, 4), (70, 70)])
@pytest.mark.parametrize("dtype", [f32, np.float64])
def test_determinant_and_inverse(shape, dtype):
    g = Graph()
    matrices = (g.noise(*shape) / shape[-1] + np.eye(shape[-1])[g.rng.permutation(shape[-1])]).astype(dtype)
    x = g.input(matrices)
    g.check(g.Det(g.Cast(x, to=1)), g.Inverse(x, domain="com.microsoft"))


def test_a_singular_matrix():
    g = Graph()
    x = g.input(f32([[[1, 2], [2, 4]], [[0, 1], [0, 2]]]))
    determinants, inverses = pith.InferenceSession(g.model(g.Det(x), g.Inverse(x, domain="com.microsoft"))).run(
        None, g.feed
    )
    assert not determinants.any()
    assert not np.isfinite(inverses).all((1, 2)).any()


@pytest.mark.parametrize(("code", "dtype", "declared"), [(6, np.int32, [2, 4]), (7, np.int64, ["N", "C"])])
def test_multinomial_draws_in_proportion(code, dtype, declared):
    g = Graph()
    logits = f32([[-np.inf, 1001, 1000, 999], [0, 0, 0, -np.inf]])
    session = pith.InferenceSession(
        g.model(g.Multinomial(g.input(logits, declared), sample_size=20000, dtype=code, seed=1.0))
    )
    (draws,) = session.run(None, g.feed)
    assert (draws.dtype, draws.shape) == (dtype, (2, 20000))
    odds = np.exp(logits - logits.max(1, keepdims=True))
    shares = np.stack([np.bincount(row, minlength=4) for row in draws]) / 20000
    np.testing.assert_allclose(shares, odds / odds.sum(1, keepdims=True), rtol=0.08)
    assert (session.run(None, g.feed)[0] != draws).any()


@pytest.mark.parametrize("classes", [1, 2, 5, 8, 9])
def test_multinomial_can_draw_each_class(classes):
    g = Graph()
    g.check(g.Multinomial(g.input(f32(np.eye(classes) * 200)), sample_size=3))


@pytest.mark.parametrize("tokens", [0, 1, 5])
def test_layers_with_a_state_at_free_sizes(tokens):
    """Against ONNX's reference, since ONNX Runtime lacks this opset."""
    g = Graph(29)

    def free(*shape):
        return g.input(g.noise(*shape) / 2, [None] * len(shape))

    sequences = [free(2, tokens, width) for width in (12, 6, 8)]
    gates = free(2, 2, 3, 4), free(2, tokens, 2), free(2, tokens, 1)
    model = g.model(
        *g.LinearAttention(*sequences, *gates, q_num_heads=4, kv_num_heads=2, outputs=3),
        *g.CausalConvWithState(free(2, 3, tokens), g.noise(3, 1, 3), None, free(2, 3, 4), dilation=2, outputs=2),
    )
    assert_close(pith.InferenceSession(model).run(None, g.feed), ReferenceEvaluator(model).run(None, g.feed))
