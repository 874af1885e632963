"""Operators with random attributes, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from models import Graph, assert_close, command, reference
from packed import PackedModel

import pith


def window(rng, rank):
    return {
        "kernel_shape": rng.integers(1, 4, rank),
        "strides": rng.integers(1, 4, rank),
        "dilations": rng.integers(1, 3, rank),
    }


@pytest.mark.parametrize("seed", range(60))
def test_conv(seed):
    g = Graph(opset=[7, 11, 22][seed % 3], seed=seed)
    rank, groups = seed % 3 + 1, int(g.rng.integers(1, 4))
    attributes = window(g.rng, rank) | {"group": groups, "pads": g.rng.integers(0, 3, 2 * rank)}
    if seed % 4 == 0:
        del attributes["pads"], attributes["dilations"]
        attributes["auto_pad"] = g.rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])
    inputs, outputs = g.rng.integers(1, 5, 2)
    weights = g.noise(groups * outputs, inputs, *attributes["kernel_shape"])
    x = g.input((2, groups * inputs, *g.rng.integers(5, 9, rank)))
    g.check(g.Conv(x, g.input(weights) if seed % 5 == 0 else weights, g.noise(groups * outputs), **attributes))


@pytest.mark.parametrize("seed", range(120))
def test_conv_transpose(seed):
    g = Graph(seed=seed)
    rank, groups = seed % 3 + 1, int(g.rng.integers(1, 4))
    attributes = window(g.rng, rank) | {"group": groups}
    sizes, extent = g.rng.integers(4, 7, rank), (attributes["kernel_shape"] - 1) * attributes["dilations"] + 1
    mode = seed // 3 % 4
    if mode < 2:
        attributes |= {
            "pads": g.rng.integers(0, 2, 2 * rank),
            "output_padding": g.rng.integers(0, attributes["strides"]),
        }
    elif mode == 2:
        attributes["output_shape"] = (sizes - 1) * attributes["strides"] + extent - g.rng.integers(0, 4, rank)
    else:
        attributes["strides"] = np.minimum(attributes["strides"], extent)
    if mode == 3 or (mode == 2 and seed % 2):
        attributes["auto_pad"] = g.rng.choice(["SAME_UPPER", "SAME_LOWER"])
    inputs, outputs = g.rng.integers(1, 4, 2)
    weights = g.noise(groups * inputs, outputs, *attributes["kernel_shape"])
    x = g.input((2, groups * inputs, *sizes))
    g.check(g.ConvTranspose(x, g.input(weights) if seed % 5 == 0 else weights, g.noise(groups * outputs), **attributes))


@pytest.mark.parametrize("seed", range(60))
def test_pooling(seed):
    g = Graph(seed=seed)
    rank = seed % 3 + 1
    attributes = window(g.rng, rank) | {"ceil_mode": seed // 3 % 2}
    attributes["pads"] = g.rng.integers(0, np.tile(attributes["kernel_shape"], 2))
    x = g.input((2, 3, *g.rng.integers(6, 10, rank)))
    maxima = g.MaxPool(x, outputs=2, storage_order=seed % 2, **attributes)
    g.check(
        *maxima,
        g.AveragePool(x, count_include_pad=seed // 6 % 2, **attributes),
        g.GlobalMaxPool(x),
        g.GlobalAveragePool(x),
    )


MODES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


@pytest.mark.parametrize(("mode", "coordinates"), list(itertools.product(["nearest", "linear", "cubic"], MODES)))
def test_resize(mode, coordinates):
    g = Graph()
    x = g.input((1, 3, 7, 10))
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    by_size = [g.Resize(x, None, None, [1, 3, *size], **attributes) for size in ([14, 20], [3, 17], [11, 4])]
    g.check(*by_size, g.Resize(x, None, np.float32([1, 1, 2, 0.5]), **attributes))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_by_amounts_known_only_at_run_time(mode):
    g = Graph()
    g.check(g.Pad(g.input((2, 4, 5)), g.input([0, 2, 1, 0, 3, 0]), mode=mode))


@pytest.mark.parametrize(
    ("left", "right"), [((3,), (3,)), ((2, 1, 4, 3), (5, 3, 2)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((0, 3), (3, 2))]
)
def test_matmul(left, right):
    g = Graph()
    x = g.input(left)
    g.check(g.MatMul(x, g.input(right)), g.MatMul(x, g.noise(*right)))


@pytest.mark.parametrize("opset", range(7, 24))
def test_a_classifier_in_every_opset(opset):
    g = Graph(opset)
    x = g.Conv(g.input((2, 3, 8, 8), ["N", 3, 8, 8]), g.noise(4, 3, 3, 3))
    x = g.BatchNormalization(x, g.noise(4), g.noise(4), g.noise(4), 1 + g.noise(4) ** 2)
    x = g.Clip(x, min=0.0, max=6.0) if opset < 11 else g.Clip(x, np.float32(0), np.float32(6))
    g.check(g.Softmax(g.Gemm(g.Flatten(g.GlobalAveragePool(x)), g.noise(5, 4), g.noise(5), transB=1, alpha=0.5)))


def test_initializers_listed_as_inputs_are_constants():
    g = Graph(9)
    weights = g.input((3,), name="tc0")
    g.constant(g.feed.pop(weights))
    model = g.model(g.Mul(g.input((3,)), weights))
    session = pith.InferenceSession(model)
    assert [port.name for port in session.get_inputs()] == list(g.feed)
    assert_close(session.run(None, g.feed), reference(model).run(None, g.feed))


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((0,), np.int64), ((1,), np.int8), ((50,), np.int64), ((4, 7), np.float32)]
)
def test_unique(shape, dtype, is_sorted):
    g = Graph()
    x = g.input(g.rng.integers(-6, 6, shape).astype(dtype), ["N", *shape[1:]])
    g.check(*g.Unique(x, sorted=is_sorted, outputs=4))


@pytest.mark.parametrize("seed", range(12))
def test_col2im(seed):
    g = Graph(seed=seed)
    rank = seed % 3 + 1
    attributes = window(g.rng, rank) | {"pads": g.rng.integers(0, 3, 2 * rank)}
    block, image = attributes.pop("kernel_shape"), g.rng.integers(5, 9, rank)
    padded = image + attributes["pads"].reshape(2, rank).sum(0)
    blocks = (padded - (block - 1) * attributes["dilations"] - 1) // attributes["strides"] + 1
    x = g.input((2, 3 * block.prod(), blocks.prod()), ["N", "C", "L"])
    y = g.Col2Im(x, g.input(image) if seed % 2 else image, block, **attributes)
    # A plain loop, since ONNX Runtime mixes channels up where there are dilations and not two axes.
    columns, sums = g.feed[x].reshape(2, 3, *block, *blocks), np.zeros((2, 3, *padded), np.float32)
    for tap, place in itertools.product(np.ndindex(*block), np.ndindex(*blocks)):
        sums[(..., *(tap * attributes["dilations"] + place * attributes["strides"]))] += columns[(..., *tap, *place)]
    inside = [slice(start, start + size) for start, size in zip(attributes["pads"][:rank], image, strict=True)]
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), [sums[(..., *inside)]])


@pytest.mark.parametrize(("inputs", "outputs"), [(2, 1), (2, 2), (3, 3), (8, 2)])
@pytest.mark.parametrize(("batch", "sizes"), [(2, (9,)), (1, (9, 8)), (0, (9, 8)), (1, (3, 4, 5))])
def test_tiny_groups_run_as_depthwise_and_keep_a_nan_to_themselves(inputs, outputs, batch, sizes, tmp_path):
    g, rank = Graph(), len(sizes)
    x = g.input((batch, 9 * inputs, *sizes), ["N", "C", *sizes])
    g.feed[x].flat[:1] = np.nan
    weights, window = g.noise(9 * outputs, inputs, *[3] * rank) / 5, {"pads": [1] * 2 * rank, "group": 9}
    y = g.Conv(x, weights, g.noise(9 * outputs), **window)
    y = g.LeakyRelu(g.Add(y, g.Conv(x, weights[::-1].copy(), **window)))
    g.check(y)
    assert PackedModel(g.model(y), tmp_path).kernels == ["depthwise"] * 2 * outputs


@pytest.mark.parametrize("shape", [(2, 5, 9), (1, 5, 9, 8), (0, 5, 9, 8)])
def test_a_few_outputs_for_each_channel_run_as_depthwise(shape, tmp_path):
    g = Graph()
    x = g.input(shape, ["N", "C", *shape[2:]])
    y = g.Relu(g.Conv(x, g.noise(15, 1, *[3] * len(shape[2:])), g.noise(15), group=5))
    g.check(y)
    assert "depthwise" in command("inspect", g.save(tmp_path / "m.onnx", y)).stdout


@pytest.mark.parametrize(("op", "identity"), [("ReduceSum", 0), ("ReduceMax", -np.inf), ("ReduceProd", 1)])
@pytest.mark.parametrize("shape", [(3, 10**9, 2, 0), (3, 0, 2, 5)])
def test_reducing_separate_axes_of_an_empty_tensor(op, identity, shape):
    g = Graph()
    y = getattr(g, op)(g.input(np.zeros(shape, np.float32)), [1, 3], keepdims=0)
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), [np.full((3, 2), identity, np.float32)])
