"""Valid uses at the edges: unknown ranks, empty batches, oversized windows and ties. Against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from models import Graph, assert_close, reference
from onnx import helper

import pith

f32 = np.float32


def rankless(g, value):
    """An input whose rank the model does not declare."""
    name = g.input(value)
    g.inputs[-1].type.tensor_type.ClearField("shape")
    return name


SHAPES = [(3,), (3, 3), (2, 3, 3), (4, 1, 3, 3)]


@pytest.mark.parametrize(("left", "right"), list(itertools.product(SHAPES, SHAPES)))
def test_matmul_of_unknown_ranks(left, right):
    g = Graph()
    a, b = rankless(g, left), rankless(g, right)
    g.check(g.MatMul(a, b), g.MatMul(a, g.noise(*right)), g.MatMul(g.noise(*left), b))


EQUATIONS = {
    "...i,ij->...j": [[(3,), (3, 2)], [(4, 2, 3), (3, 2)]],
    "...ij,...jk": [[(2, 3), (3, 4)], [(5, 1, 2, 3), (1, 2, 3, 4)]],
    "i...,i...->...": [[(3,), (3,)], [(3, 2, 4), (3, 2, 4)]],
    "a...b->b...a": [[(2, 3)], [(2, 1, 4, 3)]],
    "...ii->...i": [[(3, 3)], [(2, 3, 3)]],
    "ij,jk->ik": [[(2, 1), (4, 3)], [(2, 4), (1, 3)]],
    "bij,bij->b": [[(2, 1, 4), (1, 3, 1)]],
    "ij,jk,kl->il": [[(2, 1), (4, 1), (3, 2)]],
}


@pytest.mark.parametrize(("equation", "shapes"), [(e, shapes) for e, uses in EQUATIONS.items() for shapes in uses])
def test_einsum_broadcasts_and_takes_unknown_ranks(equation, shapes):
    g = Graph()
    free = [g.input(shape, [None] * len(shape)) for shape in shapes]
    operands = [[g.input(shape) for shape in shapes], free, [rankless(g, shape) for shape in shapes]]
    g.check(*(g.Einsum(*inputs, equation=equation) for inputs in operands))


@pytest.mark.parametrize("axis", [0, 1, -1, -2])
@pytest.mark.parametrize("shape", [(3, 3), (3, 3, 3)])
def test_an_axis_of_an_unknown_rank(shape, axis):
    g = Graph()
    x, scales, zeros = rankless(g, shape), f32([0.1, 0.02, 0.3]), np.int8([1, -2, 3])
    levels = g.QuantizeLinear(x, scales, zeros, axis=axis)
    g.check(
        levels,
        g.DequantizeLinear(levels, scales, zeros, axis=axis),
        g.OneHot(rankless(g, g.rng.integers(-4, 4, shape)), np.int64(4), f32([2, 5]), axis=axis),
        g.ReverseSequence(x, [1, 3, 2], batch_axis=axis % 2, time_axis=1 - axis % 2),
        *g.Unique(g.Sign(x), axis=axis, outputs=4),
    )


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_one_scale_of_unknown_rank(shape):
    g = Graph()
    x, scale = rankless(g, shape), rankless(g, f32(0.05))
    levels = [g.QuantizeLinear(value, scale) for value in (x, g.input(shape))]
    g.check(*(g.DequantizeLinear(value, scale) for value in levels), *g.DynamicQuantizeLinear(x, outputs=3))


def test_layers_after_an_unknown_rank():
    g = Graph(20)
    x, rows = rankless(g, (2, 4, 5, 5)), rankless(g, (3, 4))
    g.check(
        g.Gemm(rows, rows, transA=1),
        g.Conv(x, g.noise(3, 4, 2, 2)),
        g.LRN(x, size=3),
        g.GroupNormalization(x, g.noise(2), g.noise(2), num_groups=2),
        g.InstanceNormalization(x, g.noise(4), g.noise(4)),
        g.Relu(g.Add(g.MatMul(g.Flatten(x), g.noise(100, 3)), g.noise(3))),
        g.Softmax(g.Transpose(g.Reshape(x, [8, -1]))),
        g.DepthToSpace(x, blocksize=2),
        g.Det(x),
        g.AffineGrid(rankless(g, (2, 2, 3)), [2, 1, 3, 4]),
    )


def test_lists_of_unknown_length_keep_the_rank():
    g = Graph()
    x = g.input((4, 5, 6))

    def free(*values):
        return g.input(np.array(values), [None])

    parts = g.Slice(x, free(1, 0), free(3, 4)), g.Tile(x, free(1, 2, 1)), g.Pad(x, free(0, 1, 0, 2, 0, 0))
    session = pith.InferenceSession(g.model(*parts))
    assert [len(port.shape) for port in session.get_outputs()] == [3, 3, 3]
    g.check(*(g.MatMul(g.Transpose(part, perm=[1, 0, 2]), g.noise(6)) for part in parts))


EMPTY = {
    "LRN": lambda g, x: g.LRN(x, size=3),
    "GroupNormalization": lambda g, x: g.GroupNormalization(x, g.noise(4), g.noise(4), num_groups=2),
    "InstanceNormalization": lambda g, x: g.InstanceNormalization(x, g.noise(4), g.noise(4)),
    "LayerNormalization": lambda g, x: g.LayerNormalization(x, g.noise(4, 3, 3), axis=1),
    "MeanVarianceNormalization": lambda g, x: g.MeanVarianceNormalization(x),
    "LpNormalization": lambda g, x: g.LpNormalization(x, axis=1),
    "Hardmax": lambda g, x: g.Hardmax(x, axis=1),
    "Pools": lambda g, x: g.Add(g.LpPool(x, kernel_shape=[1, 1]), g.GlobalMaxPool(x)),
    "DepthToSpace": lambda g, x: g.SpaceToDepth(g.DepthToSpace(x, blocksize=2), blocksize=2),
    "GridSample": lambda g, x: g.GridSample(x, g.AffineGrid(g.input(g.noise(0, 2, 3), ["N", 2, 3]), g.Shape(x))),
    "MaxUnpool": lambda g, x: g.MaxUnpool(*g.MaxPool(x, kernel_shape=[2, 2], outputs=2), kernel_shape=[2, 2]),
    "ConvTranspose": lambda g, x: g.ConvTranspose(x, g.noise(4, 2, 1, 1), group=2),
    "DeformConv": lambda g, x: g.DeformConv(x, g.noise(4, 4, 1, 1), x, offset_group=2),
    "Einsum": lambda g, x: g.Einsum(x, x, equation="abij,abjk->abik"),
    "Inverse": lambda g, x: g.Inverse(x, domain="com.microsoft"),
    "Unique": lambda g, x: g.Unique(x, axis=0),
}


@pytest.mark.parametrize("declared", [0, "N"])
@pytest.mark.parametrize("name", EMPTY)
def test_a_batch_of_nothing(name, declared):
    g = Graph()
    x = g.input((0, 4, 3, 3), [declared, 4, 3, 3])
    assert_close(pith.InferenceSession(g.model(EMPTY[name](g, x))).run(None, g.feed), [g.feed[x]])


@pytest.mark.parametrize("opset", [11, 19])
@pytest.mark.parametrize(
    ("kernel", "stride", "pad", "ceil"), list(itertools.product([3, 6], [1, 2, 4], [0, 1], [0, 1]))
)
def test_pooling_windows_larger_than_the_input(opset, kernel, stride, pad, ceil):
    g = Graph(opset)
    x = g.input((1, 2, 1, 1), [1, 2, "H", "W"])
    window = {"kernel_shape": [kernel, 2], "strides": [stride, 2], "pads": [pad, 0, pad, 0], "ceil_mode": ceil}
    averages = (g.AveragePool(x, count_include_pad=count, **window) for count in (0, 1))
    model = g.model(*g.MaxPool(x, outputs=2, **window), *averages)
    session, expected = pith.InferenceSession(model), reference(model)
    for height, width in itertools.product(range(1, 8), [1, 4]):
        feed = {x: g.noise(1, 2, height, width)}
        if kernel - height - 2 * pad < 2 * stride:
            assert_close(session.run(None, feed), expected.run(None, feed))
        else:
            with pytest.raises(pith.Error, match="too small"):
                session.run(None, feed)


COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize("coordinates", [*COORDINATES, "tf_half_pixel_for_nn", "tf_crop_and_resize"])
@pytest.mark.parametrize("by_scale", [False, True])
def test_ties_of_nearest_resize(coordinates, by_scale):
    g = Graph(11 if coordinates == "tf_half_pixel_for_nn" else 19)
    x, target = g.input((1,), ["N"]), g.input(f32([1]) if by_scale else np.array([1]))
    region = f32([0.25, 0.75] if coordinates == "tf_crop_and_resize" else [])
    inputs = (x, region, target) if by_scale else (x, region, f32([]), target)
    roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
    model = g.model(*(g.Resize(*inputs, coordinate_transformation_mode=coordinates, nearest_mode=r) for r in roundings))
    session, expected = pith.InferenceSession(model), reference(model)
    for size, wanted in itertools.product([*range(1, 41), 224, 300], [*range(1, 41), 333]):
        feed = {x: np.arange(size, dtype=f32), target: f32([wanted / size]) if by_scale else np.array([wanted])}
        assert np.array_equal(session.run(None, feed), expected.run(None, feed)), (size, wanted)


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("shape", "axis"), [((30, 3), 0), ((2, 20), -1), ((2, 40, 2), 1), ((1, 4), 0)])
@pytest.mark.parametrize("dtype", [f32, np.int8])
def test_unique_slices(shape, axis, is_sorted, dtype):
    g = Graph()
    x = g.input(g.rng.integers(-1, 2, shape).astype(dtype), [None] * len(shape))
    g.check(*g.Unique(x, axis=axis, sorted=is_sorted, outputs=4))


@pytest.mark.parametrize("shape", [(2, 3, 7, 5), (1, 2, 9)])
def test_max_unpool_to_the_size_that_was_pooled(shape):
    g = Graph()
    x = g.input(shape, [None] * len(shape))
    window = {"kernel_shape": [2] * (len(shape) - 2), "strides": [2] * (len(shape) - 2)}
    g.check(g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window))


@pytest.mark.parametrize("imports", [[("", 11), ("", 13)], [("", 11), ("ai.onnx", 13)], [("", 13), ("", 11)]])
def test_a_domain_imported_twice(imports):
    g = Graph()
    model = g.model(g.Softmax(g.input((2, 3, 4)), axis=1))
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in imports)
    assert_close(pith.InferenceSession(model).run(None, g.feed), reference(model).run(None, g.feed))
