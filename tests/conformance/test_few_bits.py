"""The operators and types of 4-bit language models, against ONNX Runtime and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from models import Graph, assert_close, reference
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from packed import PackedModel

import pith

MICROSOFT = {"domain": "com.microsoft"}
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz]
INTEGERS = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
SMALL = [*FLOAT8, *INTEGERS, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu]


def random_bytes(g, *shape):
    return g.rng.integers(0, 256, shape, np.uint8)


def number_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def all_numbers(dtype):
    bits = (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(dtype).bits
    return np.arange(1 << bits, dtype=np.uint8).view(dtype)


def random_numbers(g, dtype, *shape):
    numbers = all_numbers(dtype)
    return g.rng.choice(numbers[np.abs(numbers.astype(np.float32)) < 500], shape)


def n_bits(g, x, depth, outputs, bits=4, block=32, zeros=None, more=(), place=None, **attributes):
    """`place` makes an input of each array, if they are not to be constants."""
    blocks = -(-depth // block)
    parts = [random_bytes(g, outputs, blocks, block * bits // 8), g.noise(outputs, blocks) / 2**bits, None]
    if zeros == "packed":
        parts[2] = random_bytes(g, outputs, -(-blocks * bits // 8))
    if zeros == "float":
        parts[2] = g.rng.uniform(0, 2**bits, (outputs, blocks)).astype(np.float32)
    parts = [place(part) if place and part is not None else part for part in (*parts, *more)]
    return g.MatMulNBits(x, *parts, K=depth, N=outputs, bits=bits, block_size=block, **attributes, **MICROSOFT)


@pytest.mark.parametrize("block", [16, 32, 128])
@pytest.mark.parametrize(
    ("bits", "zeros"), [(2, None), (2, "packed"), (4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")]
)
def test_matmul_n_bits(bits, zeros, block, tmp_path):
    g = Graph()
    x = g.input((1, 1, 384), [1, "rows", 384])
    model = g.model(n_bits(g, x, 384, 200, bits, block, zeros, [None, g.noise(200)]))
    packed = PackedModel(model, tmp_path)
    assert packed.kernels == ["narrow gemm"]
    assert packed.size <= model.ByteSize() + 1024
    for rows in (1, 9):
        packed.check({x: g.noise(1, rows, 384)})


@pytest.mark.parametrize("is_fed", [False, True])
@pytest.mark.parametrize(("bits", "depth", "block"), [(2, 70, 16), (4, 1, 32), (4, 77, 16), (4, 300, 256), (8, 45, 32)])
def test_matmul_n_bits_with_ragged_blocks(bits, depth, block, is_fed, tmp_path):
    g = Graph()
    y = n_bits(g, g.input((depth,)), depth, 7, bits, block, "packed", [None, g.noise(7)], is_fed and g.input)
    PackedModel(g.model(y), tmp_path).check(g.feed)


@pytest.mark.parametrize("kind", ["in order", "shuffled", "uneven", "fed"])
def test_matmul_n_bits_with_group_indices(kind, tmp_path):
    g = Graph()
    groups = np.arange(256, dtype=np.int32) // 32
    if kind != "in order":
        groups = g.rng.integers(0, 8, 256, np.int32) if kind == "uneven" else g.rng.permutation(groups)
    x, indices = g.input((2, 256)), g.input(groups) if kind == "fed" else groups
    weights, scales, zero_points = random_bytes(g, 256, 8, 16), g.noise(256, 8), random_bytes(g, 256, 4)
    sizes = {"K": 256, "N": 256, "block_size": 32, **MICROSOFT}
    outputs = [g.MatMulNBits(x, weights, scales, zeros, indices, **sizes) for zeros in (None, zero_points)]
    packed = PackedModel(model := g.model(*outputs), tmp_path)
    assert ("narrow gemm" in packed.kernels) == (kind in ("in order", "shuffled"))
    # With both g_idx and packed zero points, ONNX Runtime 1.32 departs from its own formula.
    values, zeros = (np.float32(np.stack([a & 15, a >> 4], -1)).reshape(256, -1) for a in (weights, zero_points))
    by_formula = g.feed[x] @ ((values - zeros[:, groups]) * scales[:, groups]).T
    assert_close(packed.session.run(None, g.feed), [reference(model).run(None, g.feed)[0], by_formula], 1e-5)


def test_matmul_n_bits_in_float16(tmp_path):
    g = Graph()
    parts = [random_bytes(g, 300, 8, 16), g.noise(300, 8).astype(np.float16)]
    y = g.MatMulNBits(g.input(g.noise(3, 256).astype(np.float16)), *parts, K=256, N=300, block_size=32, **MICROSOFT)
    PackedModel(g.model(y), tmp_path).check(g.feed, 2e-3)


@pytest.mark.parametrize("is_fed", [False, True])
def test_matmul_n_bits_may_lack_its_weights(is_fed, tmp_path):
    g = Graph()
    weights = g.input(np.uint8([]).reshape(0, 2, 16), ["N", 2, 16]) if is_fed else np.uint8([]).reshape(0, 2, 16)
    y = g.MatMulNBits(
        g.input((3, 64)), weights, g.noise(5, 2), None, None, g.noise(5), K=64, N=5, block_size=32, **MICROSOFT
    )
    packed = PackedModel(g.model(y), tmp_path)
    packed.check(g.feed)
    if is_fed:
        packed.check(g.feed | {weights: random_bytes(g, 5, 2, 16)})


@pytest.mark.parametrize(("bits", "zeros", "block"), [(4, None, 32), (4, "packed", 128), (8, None, 32), (2, None, 16)])
@pytest.mark.parametrize("level", [0, 1, 2, 3, 4])
def test_only_accuracy_level_4_rounds_the_input(level, bits, zeros, block, tmp_path):
    """An outlier whose weights are zero must not drown the rest of its row."""
    exact, own = Graph(), Graph()
    for g, its_level in ((exact, 1), (own, level)):
        x = g.input((1, 512), ["rows", 512])
        g.y = n_bits(g, x, 512, 130, bits, block, zeros, accuracy_level=its_level)
        scales = np.frombuffer(g.initializers[1].raw_data, np.float32).reshape(130, -1).copy()
        scales[:, 0] = 0
        g.initializers[1].raw_data = scales.tobytes()
    packed = PackedModel(own.model(own.y), tmp_path)
    is_rounded = level == 4 and packed.session.isa != "SSE2"
    assert packed.kernels == ["narrow gemm, int8 input" if is_rounded else "narrow gemm"]
    for rows in (1, 10):
        values = own.noise(rows, 512)
        values[:, 3] = 500
        packed.check({x: values}, 1e-2 if is_rounded else 1e-5, exact.model(exact.y))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"N": 9}, "its weights have 256 elements, but its attributes call for 9 rows of 32"),
        ({"block_size": 64}, "its scales have 16 elements"),
        ({"block_size": 0}, '"block_size" cannot be 0'),
        ({"bits": 3}, "3 bits, not 2, 4 or 8"),
        ({"K": 60}, "its input has 64 channels, but its weights take 60"),
        ({"weight_prepacked": 1}, "laid out for a GPU"),
    ],
)
def test_matmul_n_bits_says_what_is_wrong(change, message):
    g = Graph()
    attributes = {"K": 64, "N": 8, "block_size": 32} | change
    y = g.MatMulNBits(g.input((1, 64)), random_bytes(g, 8, 2, 16), g.noise(8, 2), **attributes, **MICROSOFT)
    with pytest.raises(pith.Error, match=message):
        pith.InferenceSession(g.model(y))


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("depth", "outputs", "block"), [(256, 300, 64), (288, 300, 64), (33, 7, 16)])
def test_matmul_bnb4(depth, outputs, block, kind, tmp_path):
    g = Graph()
    x, count = g.input((1, depth), ["rows", depth]), depth * outputs
    parts = [random_bytes(g, -(-count // 2)), np.abs(g.noise(-(-count // block)))]
    model = g.model(g.MatMulBnb4(x, *parts, K=depth, N=outputs, block_size=block, quant_type=kind, **MICROSOFT))
    packed = PackedModel(model, tmp_path)
    if count > 1 << 16:
        assert packed.size <= 1.12 * model.ByteSize()
        assert packed.kernels == ["narrow gemm"] or packed.session.isa == "SSE2"
    for rows in (1, 9):
        packed.check({x: g.noise(rows, depth)})


def test_matmul_bnb4_backwards_on_fed_weights():
    """ONNX Runtime's CPU kernel transposes regardless, so the matrix is taken from its forward product."""
    g = Graph()
    x, parts = g.input((2, 24)), [g.input(random_bytes(g, 24 * 20)), g.input((30,))]
    sizes = {"K": 40, "N": 24, "block_size": 32, "quant_type": 1, **MICROSOFT}
    forward = g.MatMulBnb4(np.eye(40, dtype=np.float32), *parts, **sizes)
    model = g.model(forward, g.MatMulBnb4(x, *parts, transB=0, training_mode=1, **sizes))
    matrix = reference(model).run([forward], g.feed)[0]
    assert_close(pith.InferenceSession(model).run(None, g.feed), [matrix, g.feed[x] @ matrix.T], 1e-5)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_block_quantized_bytes(bits, has_zero_points, tmp_path):
    g = Graph()
    indices = g.input(np.int32([[0, 199, -200], [-1, 200, -201]]))
    zero_points = random_bytes(g, 200, -(-3 * bits // 8)) if has_zero_points else None
    parts = [random_bytes(g, 200, 96 * bits // 8), indices, g.noise(200, 3), zero_points]
    model = g.model(g.GatherBlockQuantized(*parts, bits=bits, block_size=32, **MICROSOFT))
    packed = PackedModel(model, tmp_path)
    assert packed.kernels == ["narrow table"]
    packed.check(g.feed, 1e-7)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (-1, 0), (1, -1)])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_block_quantized_along_any_axes(dtype, gather_axis, quantize_axis, has_zero_points, tmp_path):
    g = Graph()
    grid = [17, 21, 35]
    values = random_numbers(g, dtype, *grid)
    grid[quantize_axis] = -(-grid[quantize_axis] // 16)
    parts = [g.noise(*grid).astype(np.float16), random_numbers(g, dtype, *grid) if has_zero_points else None]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    y = g.GatherBlockQuantized(values, g.input(np.int64([16, -3])), *parts, block_size=16, **axes, **MICROSOFT)
    PackedModel(g.model(y), tmp_path).check(g.feed, 1e-3)


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize(("block", "grid"), [(16, (90, 4)), (0, (90, 1)), (0, (1, 1)), (32, (1, 2))])
def test_gather_block_quantized_floats(dtype, block, grid, tmp_path):
    g = Graph(23)
    values, scales, indices = random_numbers(g, dtype, 90, 64), g.noise(*grid), np.int64([89, 2])
    y = g.GatherBlockQuantized(values, g.input(indices), scales, block_size=block, **MICROSOFT)
    packed = PackedModel(g.model(y), tmp_path)
    assert packed.kernels == ["narrow table"]
    expected = values.astype(np.float32) * np.repeat(scales, block or 64, 1)
    assert_close(packed.session.run(None, g.feed), [expected[indices]])


def test_a_table_tied_to_a_product_is_stored_once(tmp_path):
    g = Graph()
    weights, scales = g.constant(random_bytes(g, 1000, 4, 16)), g.constant(g.noise(1000, 4))
    rows = g.GatherBlockQuantized(
        g.Reshape(weights, [1000, 64]), g.input(np.int64([5, 999])), scales, block_size=32, **MICROSOFT
    )
    model = g.model(g.MatMulNBits(rows, weights, scales, K=128, N=1000, block_size=32, **MICROSOFT))
    packed = PackedModel(model, tmp_path)
    assert packed.size <= 1.03 * model.ByteSize()
    packed.check(g.feed)


def same_numbers(actual, expected):
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual)[actual == 0], np.signbit(expected)[actual == 0])


@pytest.mark.parametrize("dtype", SMALL)
def test_every_code_goes_through_ports_and_constants(dtype):
    g = Graph(25)
    numbers = all_numbers(dtype)
    x = g.input(numbers)
    many = np.tile(numbers, (9, 3))[:, :-1]
    outputs = [g.Cast(x, to=1), g.Transpose(g.Reshape(x, [2, -1])), g.Cast(many, to=1), g.Identity(numbers[:3])]
    session = pith.InferenceSession(g.model(*outputs))
    assert session.get_inputs()[0].type == f"tensor({TensorProto.DataType.Name(number_of(dtype)).lower()})"
    expected = [numbers.astype(np.float32), numbers.reshape(2, -1).T, many.astype(np.float32), numbers[:3]]
    for got, wanted in zip(session.run(None, g.feed), expected, strict=True):
        same_numbers(got, wanted)
    with pytest.raises(pith.Error, match=f"is uint8, but the model takes {np.dtype(dtype)}"):
        session.run(None, {x: numbers.view(np.uint8)})


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", [*FLOAT8, ml_dtypes.float4_e2m1fn])
def test_casts_to_small_floats_round_to_even(dtype, saturate):
    """Every float16, which includes every tie, and the float32 on either side of it."""
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    halves = halves[~np.isnan(halves)]
    x = np.concatenate([halves, np.nextafter(halves, np.float32(np.inf)), np.nextafter(halves, np.float32(-np.inf))])
    x = x if dtype == ml_dtypes.float4_e2m1fn else np.append(x, np.float32(np.nan))
    g = Graph(25)
    model = g.model(g.Cast(g.input(x), to=number_of(dtype), saturate=saturate))
    largest = float(ml_dtypes.finfo(dtype).max)
    expected = (x.clip(-largest, largest) if saturate else x).astype(dtype)
    same_numbers(pith.InferenceSession(model).run(None, g.feed)[0], expected)


@pytest.mark.parametrize("mode", ["up", "down", "nearest"])
def test_casts_to_powers_of_two(mode):
    g = Graph(25)
    x = np.float32([1, 1.25, 1.5, 1.75, 1.9999999]) * np.float32(2.0) ** np.arange(-120, 127, 13, np.float32)[:, None]
    model = g.model(g.Cast(g.input(x), to=TensorProto.FLOAT8E8M0, round_mode=mode))
    same_numbers(pith.InferenceSession(model).run(None, g.feed)[0], ReferenceEvaluator(model).run(None, g.feed)[0])


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("source", [np.float32, np.int32])
def test_casts_to_small_integers(dtype, source):
    g = Graph(25)
    limits = ml_dtypes.iinfo(dtype)
    x = np.arange(limits.min - 0.25, limits.max + 0.5, 0.25) if source == np.float32 else np.arange(-300, 300)
    g.check(g.Cast(g.Cast(g.input(x.astype(source)), to=number_of(dtype)), to=TensorProto.INT32))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOAT8, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize(("grid", "block"), [((), 0), ((10,), 0), ((6, 3), 4)])
def test_quantize_and_dequantize(dtype, grid, block):
    g = Graph(25)
    scales = np.abs(g.noise(*grid)) / 4 + np.float32(0.01)
    zero_points = random_numbers(g, dtype, *grid) if dtype in INTEGERS else np.zeros(grid, dtype)
    x = g.input((6, 10))
    values = g.QuantizeLinear(x, scales, zero_points, block_size=block)
    typed = g.QuantizeLinear(x, scales, block_size=block, output_dtype=number_of(dtype))
    model = g.model(values, typed, g.DequantizeLinear(values, scales, zero_points, block_size=block))
    expected = ReferenceEvaluator(model).run(None, g.feed)
    for got, wanted in zip(pith.InferenceSession(model).run(None, g.feed), expected, strict=True):
        assert got.dtype == wanted.dtype
        np.testing.assert_array_equal(got.astype(np.float32), wanted.astype(np.float32))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn, ml_dtypes.int2])
@pytest.mark.parametrize(("grid", "block"), [((), 0), ((300,), 0), ((8, 300), 32)])
def test_small_weights_keep_their_size_in_the_file(dtype, grid, block, tmp_path):
    g = Graph(25)
    zero_points = np.zeros(grid, dtype)
    weights = g.DequantizeLinear(
        random_numbers(g, dtype, 256, 300), g.noise(*grid), zero_points, axis=0 if block else 1, block_size=block
    )
    model = g.model(g.MatMul(g.input((2, 256)), weights))
    packed = PackedModel(model, tmp_path)
    assert packed.size <= model.ByteSize() + 2048
    assert_close(packed.session.run(None, g.feed), ReferenceEvaluator(model).run(None, g.feed), 1e-5)
