"""Opsets 1 to 8 and the withdrawn operators: against ONNX Runtime where it still has them, and NumPy where not."""

import itertools

import numpy as np
import pytest
from models import Graph, assert_close, reference

import pith

f32 = np.float32


def run(g, *outputs):
    return pith.InferenceSession(g.model(*outputs)).run(None, g.feed)


OPERATORS = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Pow": np.power, "Greater": np.greater}


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize(("rank", "axis"), [(0, 1), (1, 0), (1, 1), (1, None), (2, 1), (2, None), (1, -1), (4, 0)])
def test_broadcast_along_an_axis(op, rank, axis):
    g = Graph(6)
    a, b = np.abs(g.noise(3, 3, 3, 3)), g.noise(*[3] * rank)
    y = getattr(g, op)(g.input(a, ["N", 3, 3, 3]), g.input(b), broadcast=1, axis=axis)
    trailing = 0 if axis in (None, -1) else 4 - axis - rank
    assert_close(run(g, y), [OPERATORS[op](a, b.reshape(b.shape + (1,) * trailing))])


def test_the_attributes_of_opset_1():
    g = Graph(1)
    x = g.noise(2, 2, 2, 2)
    name = g.input(x)
    pairs = [
        (g.Relu(name, consumed_inputs=[0]), np.maximum(x, 0)),
        (g.Cast(name, to="INT32"), x.astype(np.int32)),
        (g.Concat(name, name), np.concatenate([x, x], 1)),
        (g.Reshape(name, shape=[0, -1]), x.reshape(2, 8)),
        (g.Pad(name, paddings=[0, 0, 1, 0, 0, 0, 0, 2]), np.pad(x, [(0, 0), (0, 0), (1, 0), (0, 2)])),
        (g.Tile(name, f32(3), f32(2)), np.tile(x, [1, 1, 3, 1])),
        (g.Split(name, f32([1, 1]), axis=3, outputs=2)[1], x[..., 1:]),
        (g.Upsample(name, height_scale=2.0, width_scale=3.0), x.repeat(2, 2).repeat(3, 3)),
        (g.GlobalLpPool(name, p=1.5), (np.abs(x) ** 1.5).sum((2, 3), keepdims=True) ** (1 / 1.5)),
        (g.PRelu(name, f32([2, 3])), np.where(x < 0, x * f32([2, 3])[:, None, None], x)),
        (g.Scale(name, scale=3.0), x * 3),
        (g.ConstantFill([2, 1], input_as_shape=1, extra_shape=[3], value=4.0), np.full((2, 1, 3), 4, f32)),
    ]
    assert_close(run(g, *(y for y, _ in pairs)), [expected for _, expected in pairs])


def test_a_network_in_opset_6_is_the_same_as_in_7():
    def network(g, **old):
        x = g.BatchNormalization(g.input((2, 3, 4)), *g.noise(3, 3), f32([1, 2, 3]), **old)
        x = g.LSTM(x, g.noise(1, 8, 4), g.noise(1, 8, 2), hidden_size=2, output_sequence=old.get("is_test"))
        return g.Gemm(g.Dropout(g.Flatten(x), **old), g.noise(6, 2), g.noise(2), broadcast=old.get("is_test"))

    old, new = Graph(6), Graph(7)
    assert_close(run(old, network(old, is_test=1)), reference(new.model(network(new))).run(None, new.feed))


def test_training_is_honoured_or_refused():
    g = Graph(9)
    g.check(g.BatchNormalization(g.input((4, 3, 5)), *g.noise(3, 3), f32([1, 2, 3]), outputs=5)[0])
    g = Graph(6)
    with pytest.raises(pith.UnsupportedError, match="training mode"):
        run(g, g.Dropout(g.input((3,)), is_test=0))


def test_withdrawn_operators():
    g = Graph(8)
    x = g.input((2, 3, 6, 7), ["N", 3, "H", "W"])
    g.check(
        g.ImageScaler(x, scale=0.5, bias=[1.0, 2.0, 3.0]),
        g.Affine(x, alpha=2.0, beta=-1.0),
        g.Crop(x, border=[1, 2, 3, 0]),
        g.Crop(x, border=[1, 2, 0, 0], scale=[3, 5]),
        g.ParametricSoftplus(x, alpha=2.0, beta=0.5),
        g.ScaledTanh(x, alpha=2.0, beta=0.5),
        g.DynamicSlice(x, g.input([1, -3]), [2, 100], [1, 3]),
    )
    with pytest.raises(pith.Error, match="does not fit"):
        run(g, g.Crop(x, border=[1, 2, 0, 0], scale=[5, 5]))


@pytest.mark.parametrize(("across", "variance"), list(itertools.product([0, 1], [0, 1])))
def test_mean_variance_normalization_before_opset_9(across, variance):
    g = Graph(7)
    g.check(g.MeanVarianceNormalization(g.input((2, 3, 4, 5)), across_channels=across, normalize_variance=variance))


@pytest.mark.parametrize("lengths", [None, [4, 4, 4], [2, 4, 1]])
@pytest.mark.parametrize("directions", [None, [1, 0]])
def test_scan_in_opset_8(lengths, directions):
    g, body = Graph(8), Graph(8, prefix="b")
    total = body.Add(body.input((2,)), body.Sub(body.input((2,)), body.input((2,))))
    inputs = lengths and g.input(lengths), g.input((3, 2)), g.input((3, 4, 2)), g.input((3, 4, 2))
    step = body.graph(total, body.Neg(total))
    g.check(*g.Scan(*inputs, body=step, num_scan_inputs=2, directions=directions, outputs=2))
