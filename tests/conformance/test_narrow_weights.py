"""Weights that stay in 16, 8 or 4 bits, from the ONNX file to the kernel, and are held once."""

import ml_dtypes
import numpy as np
import pytest
from models import Graph, assert_close, reference
from onnx import TensorProto, helper
from packed import PackedModel

import pith

DEPTH, OUTPUTS = 256, 512
COUNT = DEPTH * OUTPUTS
GRAPH_BYTES = 4096  # What a file or a model may take beside its weights.


def integers(g, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return g.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


def dequantized(g, dtype, block, has_zero_points=False):
    sizes = (-(-DEPTH // block), OUTPUTS) if block else (OUTPUTS,)
    zero_points = integers(g, dtype, *sizes) if has_zero_points else None
    along = {"axis": 0, "block_size": block} if block else {"axis": 1}
    return g.DequantizeLinear(integers(g, dtype, DEPTH, OUTPUTS), g.noise(*sizes) / 50, zero_points, **along)


WEIGHTS = {
    "float16": lambda g: g.Cast(g.noise(DEPTH, OUTPUTS).astype(np.float16), to=TensorProto.FLOAT),
    "bfloat16": lambda g: g.Cast(g.noise(DEPTH, OUTPUTS).astype(ml_dtypes.bfloat16), to=TensorProto.FLOAT),
    "int8 by column": lambda g: dequantized(g, np.int8, 0),
    "int8 in blocks": lambda g: dequantized(g, np.int8, 32),
    "uint8 with zero points": lambda g: dequantized(g, np.uint8, 64, True),
    "int4 by column": lambda g: dequantized(g, ml_dtypes.int4, 0),
    "int4 in ragged blocks": lambda g: dequantized(g, ml_dtypes.int4, 48),
    "uint4 with zero points": lambda g: dequantized(g, ml_dtypes.uint4, 32, True),
}


@pytest.mark.parametrize("kind", WEIGHTS)
def test_a_product_keeps_its_weights_narrow(kind, tmp_path):
    g = Graph()
    x = g.input((1, DEPTH), ["rows", DEPTH])
    scaled = g.Mul(g.MatMul(x, WEIGHTS[kind](g)), g.noise(OUTPUTS) if "float" not in kind else np.float32(1))
    model = g.model(g.Relu(g.Add(scaled, g.noise(OUTPUTS))))
    packed = PackedModel(model, tmp_path)
    assert packed.kernels == ["narrow gemm"]
    assert packed.size <= model.ByteSize() + 1024
    assert packed.memory <= 1.25 * model.ByteSize() + 16 * GRAPH_BYTES
    for rows in (1, 3, 20):
        packed.check({x: g.noise(rows, DEPTH)})


@pytest.mark.parametrize("kind", WEIGHTS)
@pytest.mark.parametrize("axis", [0, 1])
def test_a_table_stays_in_the_file(kind, axis, tmp_path):
    g = Graph()
    packed = PackedModel(
        g.model(g.Gather(WEIGHTS[kind](g), g.input(np.int64([[0, -1], [77, 3]])), axis=axis)), tmp_path
    )
    assert packed.kernels == ["narrow table"]
    assert packed.memory < COUNT / 2
    packed.check(g.feed, 1e-7)


def test_moves_keep_values_with_their_scales(tmp_path):
    g = Graph()
    halves = g.Split(dequantized(g, ml_dtypes.int4, 32), axis=1, num_outputs=2, outputs=2)
    weights = g.Transpose(g.Concat(halves[1], g.Slice(halves[0], [-1], [-999], [0], [-1]), axis=1))
    model = g.model(g.Gemm(g.input((2, DEPTH)), weights, transB=1))
    packed = PackedModel(model, tmp_path)
    assert packed.kernels == ["narrow gemm"]
    assert packed.size <= model.ByteSize() + 1024
    packed.check(g.feed)


def test_infinities_survive_narrow_weights(tmp_path):
    g = Graph()
    x = g.noise(3, DEPTH)
    x[0, 5], x[1, 200] = np.inf, np.nan
    PackedModel(g.model(g.MatMul(g.input(x), WEIGHTS["uint4 with zero points"](g))), tmp_path).check(g.feed)


def test_floats_that_are_exact_in_16_bits_are_held_so(tmp_path):
    g = Graph()
    weights = g.noise(DEPTH, OUTPUTS).astype(ml_dtypes.bfloat16).astype(np.float32)
    packed = PackedModel(g.model(g.MatMul(g.input((1, DEPTH)), weights)), tmp_path)
    assert packed.size <= 2 * COUNT + GRAPH_BYTES
    packed.check(g.feed)


@pytest.mark.parametrize(("form", "bits", "steps"), [("fp16", 16, 2047), ("int8", 8.2, 254), ("int4", 4.6, 14.9)])
def test_the_weights_option_rounds_to_the_nearest_step(form, bits, steps, tmp_path):
    g = Graph()
    weights = g.noise(DEPTH, OUTPUTS)
    weights[::7] = 0
    x = g.input(np.eye(DEPTH, dtype=np.float32), ["rows", DEPTH])
    rows = g.Gather(weights.T.copy(), g.input(np.arange(OUTPUTS)))
    packed = PackedModel(g.model(g.MatMul(x, weights), rows), tmp_path, weights=form, sparse="off")
    assert sorted(packed.kernels) == ["narrow gemm", "narrow table"]
    assert packed.size <= COUNT * bits / 8 + GRAPH_BYTES
    assert packed.memory <= COUNT * (bits + 0.5) / 8 + 16 * GRAPH_BYTES
    rounded, gathered = packed.session.run(None, g.feed)
    np.testing.assert_array_equal(gathered, rounded.T)
    assert not rounded[::7].any()
    blocks = weights.reshape(-1, 32 if form == "int4" else DEPTH, OUTPUTS)
    span = np.ptp(blocks, axis=1, keepdims=True) if form == "int4" else 2 * np.abs(blocks).max(1, keepdims=True)
    assert (np.abs(rounded.reshape(blocks.shape) - blocks) <= 0.53 * span / steps).all()
    one = g.noise(1, DEPTH)
    assert_close(packed.session.run(None, g.feed | {x: one})[:1], [one @ rounded], 1e-5)


def test_layers_share_their_weights(tmp_path):
    g = Graph()
    x, weights = g.input((2, OUTPUTS)), g.constant(g.noise(OUTPUTS, OUTPUTS) / 20)
    for _ in range(6):
        x = g.Tanh(g.Mul(g.Add(g.MatMul(x, weights), g.noise(OUTPUTS)), g.noise(OUTPUTS)))
    packed = PackedModel(g.model(x), tmp_path)
    assert max(packed.size, packed.memory) < 1.15 * 4 * OUTPUTS**2
    packed.check(g.feed, 2e-4)


def products_of(g, kind):
    """A function that multiplies by one matrix of the outer graph, in any graph."""
    if kind == "float":
        weights = g.constant(g.noise(OUTPUTS, OUTPUTS) / 20)
        return lambda inner, x: inner.MatMul(x, weights)
    if kind == "transposed":
        weights = g.constant(g.noise(OUTPUTS, OUTPUTS) / 20)
        return lambda inner, x: inner.MatMul(x, inner.Transpose(weights))
    if kind == "dynamic int8":
        weights, scale = g.constant(integers(g, np.int8, OUTPUTS, OUTPUTS) // 2), g.constant(np.float32(1e-3))

        def multiply(inner, x):
            values, own_scale, zero_point = inner.DynamicQuantizeLinear(x, outputs=3)
            sums = inner.Cast(inner.MatMulInteger(values, weights, zero_point), to=TensorProto.FLOAT)
            return inner.Mul(sums, inner.Mul(own_scale, scale))

        return multiply
    g.domains["com.microsoft"] = 1
    parts = [g.constant(integers(g, np.uint8, OUTPUTS, 16, 16)), g.constant(g.noise(OUTPUTS, 16) / 100)]
    return lambda inner, x: inner.MatMulNBits(x, *parts, K=OUTPUTS, N=OUTPUTS, block_size=32, domain="com.microsoft")


@pytest.mark.parametrize("kind", ["float", "transposed", "dynamic int8", "4 bits"])
@pytest.mark.parametrize("differ", [False, True])
def test_a_merged_decoder_has_one_copy_of_its_weights(kind, differ, tmp_path):
    """Both branches read the outer graph's weights. They may go on differently, as they do with and without a past."""
    g = Graph()
    x, flag = g.input((2, OUTPUTS), ["rows", OUTPUTS]), g.input(np.array([True]), name="use_cache_branch")
    layers = [(products_of(g, kind), g.constant(g.noise(OUTPUTS))) for _ in range(2)]
    branches = {}
    for name in ("then_branch", "else_branch"):
        inner, outputs = Graph(prefix=name), []
        for multiply, bias in layers:
            biased = inner.Add(product := multiply(inner, x), bias)
            outputs.append(inner.Mul(biased, np.float32(0.3)))
            if differ and name == "else_branch":
                outputs[-1] = inner.Add(outputs[-1], inner.Tanh(biased if len(outputs) == 1 else product))
        branches[name] = inner.graph(*outputs)
        for port in branches[name].output:
            port.CopyFrom(helper.make_tensor_value_info(port.name, TensorProto.FLOAT, None))
    model = g.model(*g.If(flag, outputs=2, **branches))
    packed = PackedModel(model, tmp_path)
    assert packed.size <= 1.05 * model.ByteSize()
    assert packed.memory <= 1.1 * model.ByteSize() + 32 * GRAPH_BYTES
    for value in (True, False):
        packed.check(g.feed | {flag: np.array([value])}, 1e-4)


def test_the_cache_holds_narrow_weights(tmp_path):
    g = Graph()
    model = g.model(g.MatMul(g.input((5, DEPTH)), WEIGHTS["uint4 with zero points"](g)))
    path = pith.pack(model, tmp_path / "model.pith")
    for _ in range(2):
        session = pith.InferenceSession(path, cache=tmp_path / "cache")
        assert_close(session.run(None, g.feed), reference(model).run(None, g.feed), 1e-5)
    assert (tmp_path / "cache").stat().st_size < COUNT
