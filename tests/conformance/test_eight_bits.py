"""What lies between integer layers stays in 8 bits. Each test checks the values, and names the ops that are left."""

import json

import numpy as np
import onnx
import pytest
from models import Graph, assert_close, command, reference
from onnx.reference import ReferenceEvaluator

import pith

f32 = np.float32
TYPES = [(np.uint8, np.uint8), (np.int8, np.int8), (np.uint8, np.int8), (np.int8, np.uint8)]


def ops_of(path, *flags):
    return [layer["op"] for layer in json.loads(command("inspect", path, "--json", *flags).stdout)["layers"]]


class Quantized(Graph):
    """Its inputs are of one 8-bit type, and its inner quantizers and outputs of another."""

    def __init__(self, folder, types=TYPES[0]):
        super().__init__()
        self.path, (self.source, self.target) = folder / "model.onnx", types

    @staticmethod
    def zero(kind, place):
        return kind(np.iinfo(kind).min + place)

    def values(self, *shape, scale=0.031, zero=120, declared=None):
        every = self.rng.permutation(np.resize(np.arange(256, dtype=np.uint8), np.prod(shape)))
        x = self.input(every.reshape(shape).view(self.source), declared)
        return self.DequantizeLinear(x, f32(scale), self.zero(self.source, zero))

    def quantized(self, x, scale=0.0437, zero=101):
        return self.QuantizeLinear(x, f32(scale), self.zero(self.target, zero))

    def rounded(self, x, scale=0.0437, zero=101):
        return self.DequantizeLinear(self.quantized(x, scale, zero), f32(scale), self.zero(self.target, zero))

    def weights(self, *shape):
        return self.DequantizeLinear(self.rng.integers(-127, 128, shape, np.int8), f32(1 / 512))

    def compare(self, *outputs):
        """Gives the ops but the transposes. A result within a rounding error of a tie may go either way."""
        self.save(self.path, *outputs)
        expected = reference(onnx.load(self.path)).run(None, self.feed)
        for got, wanted in zip(pith.InferenceSession(self.path).run(None, self.feed), expected, strict=True):
            if wanted.dtype == f32:
                assert_close([got], [wanted])
                continue
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape) and len(np.unique(wanted)) > 1
            steps = np.abs(got.astype(int) - wanted)
            assert steps.max() <= 1 and steps.mean() <= 0.01
        return [op for op in ops_of(self.path) if op != "Transpose"]


def spelled_gelu(g, x):
    curve = g.rounded(g.Add(g.rounded(g.Erf(g.rounded(g.Div(x, f32(2**0.5)))), 1 / 127, 128), f32(1)), 2 / 255, 0)
    return g.Mul(g.rounded(g.Mul(x, curve)), f32(0.5))


def long_chain(g, x):
    y = x
    for i in range(40):
        y = g.rounded(g.Add(g.Neg(y), f32(0.3)), 0.05 + i / 1013, 128)
    return g.Sub(y, g.Abs(x))


FUNCTIONS = {
    "rescale": lambda g, x: x,
    "silu": lambda g, x: g.Mul(x, g.rounded(g.Sigmoid(x), 1 / 255, 0)),
    "hard swish": lambda g, x: g.Mul(g.rounded(g.HardSigmoid(x), 1 / 255, 0), x),
    "mish": lambda g, x: g.Mul(x, g.Tanh(g.rounded(g.Softplus(x)))),
    "gelu": spelled_gelu,
    "choice": lambda g, x: g.Where(g.Less(x, f32(0.5)), g.Sin(x), g.Pow(x, f32(2))),
    "casts": lambda g, x: g.Cast(g.Mul(g.Cast(x, to=onnx.TensorProto.INT32), np.int32(2)), to=onnx.TensorProto.FLOAT),
    "long chain": long_chain,
}
LAYERS = {
    "conv": lambda g: g.Conv(g.values(1, 5, 9, 9), g.weights(19, 5, 3, 3), g.noise(19), pads=[1] * 4),
    "depthwise": lambda g: g.Conv(g.values(1, 19, 9, 9), g.weights(19, 1, 3, 3), group=19),
    "transposed": lambda g: g.ConvTranspose(g.values(1, 8, 5, 5), g.weights(8, 7, 2, 2), strides=[2, 2]),
    "linear": lambda g: g.MatMul(g.values(40, 16), g.weights(16, 21)),
}


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_function_between_quantizers_is_one_lookup(tmp_path, function, types):
    g = Quantized(tmp_path, types)
    assert g.compare(g.quantized(FUNCTIONS[function](g, g.values(3, 100, declared=["N", 100])))) == ["Lookup"]


@pytest.mark.parametrize("types", TYPES)
@pytest.mark.parametrize("layer", LAYERS)
def test_a_lookup_joins_the_layer_before_it(tmp_path, layer, types):
    g = Quantized(tmp_path, types)
    x = FUNCTIONS["silu"](g, g.rounded(LAYERS[layer](g)))
    g.target = g.source
    assert g.compare(g.quantized(g.Reshape(g.rounded(x, 0.05, 9), [-1]), 0.061, 20)) == ["IntegerLayer", "Reshape"]


@pytest.mark.parametrize("types", TYPES[:2])
def test_a_relu_between_equal_quantizers_is_a_clamp(tmp_path, types):
    g = Quantized(tmp_path, types)
    x = g.rounded(g.Relu(g.rounded(LAYERS["conv"](g))))
    y = g.Clip(g.rounded(g.Sub(x, g.values(1, 19, 9, 9))), f32(-1), f32(2))
    assert g.compare(g.quantized(y)) == ["IntegerLayer", "Requantize"]


@pytest.mark.parametrize("types", TYPES[:2])
def test_a_costly_function_with_no_quantizer_after_it_is_a_lookup_too(tmp_path, types):
    g = Quantized(tmp_path, types)
    x = g.values(3, 101)
    left, right = g.Split(g.Mul(x, g.Tanh(g.Softplus(x))), [51, 50], axis=1, outputs=2)
    assert g.compare(left, g.quantized(right)) == ["Split", "Lookup", "Lookup"]


def test_a_layer_with_two_readers_keeps_its_own_values(tmp_path):
    g = Quantized(tmp_path)
    x = g.rounded(FUNCTIONS["silu"](g, g.rounded(LAYERS["linear"](g))))
    assert g.compare(g.quantized(x), g.quantized(g.Tanh(x), 1 / 127, 128)) == ["IntegerLayer", "Lookup"]


def test_a_function_that_fails_for_an_absent_value_is_left_alone(tmp_path):
    g = Quantized(tmp_path)
    x = g.Cast(g.input(np.arange(1, 99, dtype=np.uint8)), to=onnx.TensorProto.INT32)
    assert "Lookup" not in g.compare(g.quantized(g.Cast(g.Div(np.int32(99), x), to=onnx.TensorProto.FLOAT), 1, 0))


def test_a_constant_that_adds_axes_is_no_function_of_one_tensor(tmp_path):
    g = Quantized(tmp_path)
    assert g.compare(g.quantized(g.Add(g.values(256), f32([[0.5]])))) == ["Requantize"]


@pytest.mark.parametrize("types", TYPES[2:])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Min", "Max"])
@pytest.mark.parametrize("shapes", [((2, 9, 20), (2, 9, 20)), ((2, 1, 20), (2, 70, 20)), ((5, 60, 1), (7,))])
def test_arithmetic_on_two_tensors_broadcasts(tmp_path, op, shapes, types):
    g = Quantized(tmp_path, types)
    a, b = g.values(*shapes[0], zero=30), g.rounded(g.Exp(g.values(*shapes[1], scale=0.0073, zero=90)), 0.0713, 0)
    assert g.compare(g.quantized(g.LeakyRelu(getattr(g, op)(a, b)))) == ["Lookup", "Requantize"]


@pytest.mark.parametrize(
    "function",
    [
        lambda g, x: g.Add(g.noise(6, 1, 1), x),
        lambda g, x: g.PRelu(x, g.noise(6, 1, 1)),
        lambda g, x: g.Relu(g.BatchNormalization(x, g.noise(6), g.noise(6), g.noise(6), 1 + g.noise(6) ** 2)),
        lambda g, x: g.Mul(x, g.input((2, 6, 1, 1))),
    ],
)
def test_floats_for_each_channel_take_one_pass(tmp_path, function):
    g = Quantized(tmp_path)
    assert g.compare(g.quantized(function(g, g.values(2, 6, 7, 9)))) == ["Requantize"]


@pytest.mark.parametrize("types", TYPES[2:])
@pytest.mark.parametrize("quantizes", [False, True])
@pytest.mark.parametrize(
    "pool",
    [
        lambda g, x: g.GlobalAveragePool(x),
        lambda g, x: g.GlobalMaxPool(x),
        lambda g, x: g.AveragePool(x, kernel_shape=[5, 7]),
        lambda g, x: g.ReduceSum(x, [-3], keepdims=0),
        lambda g, x: g.ReduceMean(x, [3, 2], keepdims=0),
    ],
)
def test_global_pools_read_bytes(tmp_path, pool, quantizes, types):
    g = Quantized(tmp_path, types)
    y = pool(g, g.values(3, 40, 5, 7, declared=["N", 40, 5, 7]))
    assert [op for op in g.compare(g.quantized(y) if quantizes else y) if op != "Reshape"] == ["IntegerReduce"]


@pytest.mark.parametrize("types", TYPES[:2])
def test_max_pooling_and_padding_need_no_quantizer_of_their_own(tmp_path, types):
    g = Quantized(tmp_path, types)
    x = g.MaxPool(g.Relu(LAYERS["conv"](g)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1)
    x = g.MaxPool(g.Pad(g.rounded(x), [0, 1, 0, 0] * 2), kernel_shape=[2, 2])
    ops = g.compare(g.quantized(g.Conv(x, g.weights(8, 21, 1, 1))))
    assert ops == ["IntegerLayer", "IntegerPool", "Pad", "IntegerPool", "IntegerLayer"]


@pytest.mark.parametrize("types", TYPES[2:])
@pytest.mark.parametrize(
    ("arguments", "attributes", "op"),
    [
        ([f32([1, 1, 2, 2])], {"mode": "linear"}, "IntegerResize"),
        ([f32([1, 1, 1, 2.7])], {"mode": "linear", "coordinate_transformation_mode": "align_corners"}, "IntegerResize"),
        ([None, [1, 19, 4, 5]], {"mode": "linear", "antialias": 1}, "IntegerResize"),
        ([f32([1, 1, 1.5, 3])], {"mode": "cubic"}, "IntegerResize"),
        ([f32([1, 1, 2, 3])], {"mode": "nearest"}, "Resize"),
    ],
)
def test_resizing_stays_in_bytes(tmp_path, arguments, attributes, op, types):
    g = Quantized(tmp_path, types)
    y = g.Resize(g.rounded(LAYERS["conv"](g)), None, *arguments, **attributes)
    assert g.compare(g.quantized(y, 0.03971, 99)) == ["IntegerLayer", op]


@pytest.mark.parametrize("types", TYPES[:2])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resizing_plain_bytes_rounds_as_the_standard_says(tmp_path, mode, types):
    """ONNX Runtime truncates instead. Weights for a doubling are exact, and so are the ties."""
    g = Graph()
    x = g.input(g.rng.integers(0, 256, (2, 5, 6, 9), np.uint8).view(types[0]))
    path = g.save(tmp_path / "model.onnx", g.Resize(x, None, f32([1, 2, 2, 1]), mode=mode))
    assert_close(pith.InferenceSession(path).run(None, g.feed), ReferenceEvaluator(str(path)).run(None, g.feed))
    assert ops_of(path) == ["IntegerResize"]


def test_resizing_along_the_last_axis_runs_in_float(tmp_path):
    g = Quantized(tmp_path)
    y = g.Resize(g.values(2, 3, 8, 8), None, f32([1, 1, 2, 2]), mode="linear")
    assert g.compare(g.quantized(y)) == ["Dequantize", "Resize", "Quantize"]


@pytest.mark.parametrize("types", TYPES)
def test_parts_with_different_scales_are_joined_and_split_as_bytes(tmp_path, types):
    g = Quantized(tmp_path, types)
    parts = g.rounded(LAYERS["linear"](g), 0.0313), g.rounded(LAYERS["linear"](g), 0.0571, 140)
    left, right = g.Split(g.rounded(g.Tanh(g.rounded(g.Concat(*parts, axis=1))), 0.01), [30, 12], axis=1, outputs=2)
    ops = g.compare(g.quantized(left, 0.01), g.quantized(right, 0.0213))
    assert ops == ["IntegerLayer", "IntegerLayer", "Concat", "Split", "Lookup"]


@pytest.mark.parametrize("types", TYPES[1:3])
@pytest.mark.parametrize("quantizes", [False, True])
@pytest.mark.parametrize("shapes", [((2, 3, 9, 7), (2, 3, 7, 20)), ((4, 5, 33), (33, 17)), ((6, 8), (3, 8, 40))])
def test_a_product_of_two_activations(tmp_path, shapes, quantizes, types):
    g = Quantized(tmp_path, types)
    y = g.MatMul(g.values(*shapes[0], scale=1 / 64), g.rounded(g.values(*shapes[1]), 1 / 32))
    assert g.compare(g.quantized(y, 0.31) if quantizes else y) == ["Lookup", "IntegerMatMul"]


@pytest.mark.parametrize(("zero", "again"), [(0, False), (0, True), (9, True)])
def test_a_sparse_tensor_becomes_dense_as_bytes_if_its_zero_is_zero(tmp_path, zero, again):
    """The reference has the same layers after a grid that NumPy fills."""
    cells = np.argwhere(np.random.default_rng(0).random((1, 2, 6, 6)) > 0.6).astype(np.int32)
    rows = Graph().noise(len(cells), 8)
    grid = np.zeros((1, 2, 6, 6, 8), f32)
    grid[tuple(cells.T)] = rows

    def head(g, x):
        x = g.Reshape(x, [1, 16, 6, 6])
        return g.Conv(g.rounded(x, 0.0291, zero) if again else x, g.weights(5, 16, 3, 3))

    g, twin = Quantized(tmp_path), Quantized(tmp_path)
    features = g.rounded(g.input(rows, ["N", 8]), 0.0173, 128 if again else 0)
    dense = g.SparseToDense(features, g.input(cells, ["N", 4]), domain="pith", grid=[2, 6, 6], batch_size=1)
    path = g.save(g.path, head(g, dense))
    y = head(twin, twin.rounded(twin.input(grid.transpose(0, 4, 1, 2, 3).copy()), 0.0173, 128 if again else 0))
    assert_close(pith.InferenceSession(path).run(None, g.feed), reference(twin.model(y)).run(None, twin.feed))
    ops = ops_of(path)
    assert "IntegerLayer" in ops and ("Dequantize" in ops) == (zero != 0)


def test_plain_sums_of_two_activations_are_exact():
    g = Graph()
    a, b = g.rng.integers(200, 256, (2, 3, 4001), np.uint8), g.rng.integers(-128, -90, (2, 4001, 5), np.int8)
    y = g.MatMulInteger(g.input(a), g.input(b), np.uint8(3), np.int8(100))
    (result,) = pith.InferenceSession(g.model(y)).run(None, g.feed)
    np.testing.assert_array_equal(result, (a.astype(np.int64) - 3) @ (b.astype(np.int64) - 100))


@pytest.mark.parametrize("x", [np.zeros((2, 3)), np.arange(1, 99), -np.arange(1, 99), np.sin(np.arange(999)), 3])
def test_dynamic_quantization_is_one_op(tmp_path, x):
    g = Graph()
    path = g.save(tmp_path / "model.onnx", *g.DynamicQuantizeLinear(g.input(f32(x)), outputs=3))
    assert_close(pith.InferenceSession(path).run(None, g.feed), reference(onnx.load(path)).run(None, g.feed))
    assert ops_of(path) == ["QuantizeDynamically"]


def test_aimet_encodings_form_the_same_fusions(tmp_path):
    """The reference is the same network with the quantizers spelled out."""
    encodings = []

    def encoded(g, x, scale, zero):
        encodings.append({"name": x, "output_dtype": "uint8", "y_scale": scale, "y_zero_point": zero})
        return x

    def spelled(g, x, scale, zero):
        return g.DequantizeLinear(g.QuantizeLinear(x, f32(scale), np.uint8(zero)), f32(scale), np.uint8(zero))

    def network(rounded):
        g = Graph()
        x = rounded(g, g.input((1, 8, 10, 10)), 0.031, 128)
        x = rounded(g, g.Conv(x, rounded(g, g.constant(g.noise(16, 8, 3, 3) / 8), 0.004, 128)), 0.033, 120)
        x = g.MaxPool(rounded(g, g.Mul(x, rounded(g, g.Sigmoid(x), 1 / 255, 0)), 0.017, 17), kernel_shape=[2, 2])
        gate = rounded(g, g.HardSigmoid(rounded(g, g.GlobalAveragePool(x), 0.0071, 0)), 1 / 255, 0)
        return g, rounded(g, g.Mul(x, gate), 0.011, 20)

    g, y = network(encoded)
    path, listed = g.save(tmp_path / "model.onnx", y), tmp_path / "model.encodings"
    listed.write_text(json.dumps({"version": "2.0.0", "encodings": encodings}))
    ops = ops_of(path, "--encodings", listed)
    assert ops == ["Quantize", "IntegerLayer", "IntegerPool", "IntegerReduce", "Lookup", "Requantize", "Dequantize"]
    twin, z = network(spelled)
    actual = pith.InferenceSession(path, encodings=listed).run(None, g.feed)
    assert_close(actual, reference(twin.model(z)).run(None, g.feed), 1e-2)


def random_step(g, x, other, channels, rounded):
    def factors():
        return f32(g.rng.integers(-8, 9, (channels, 1, 1)) / 4)

    def swapped():
        first, second = g.Split(x, [1, 3], axis=2, outputs=2)
        return g.Concat(rounded(second), g.Abs(first), axis=2)

    def resized(mode):
        large = rounded(g.Resize(x, None, f32([1, 1, 2, 2]), mode=mode))
        return g.AveragePool(large, kernel_shape=[2, 2], strides=[2, 2])

    steps = [
        lambda: g.Conv(x, g.weights(channels, channels, 1, 1)),
        lambda: g.Conv(x, g.weights(channels, 1, 3, 3), group=channels, pads=[1] * 4),
        lambda: g.Relu(x),
        lambda: g.Clip(x, f32(-1), f32(1.5)),
        lambda: g.Where(g.Less(x, f32(0.5)), x, g.Neg(x)),
        lambda: g.Add(x, other),
        lambda: g.Sub(other, x),
        lambda: g.Mul(rounded(x), rounded(other)),
        lambda: g.Add(g.Mul(x, factors()), factors()),
        lambda: g.PRelu(x, factors()),
        lambda: g.Mul(rounded(g.GlobalAveragePool(x)), rounded(x)),
        lambda: g.Add(x, g.ReduceMax(x, [1])),
        lambda: g.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4),
        lambda: g.Transpose(x, perm=[0, 1, 3, 2]),
        lambda: g.Reshape(g.Flatten(x), g.Shape(x)),
        lambda: g.MatMul(rounded(x), rounded(other)),
        lambda: g.Slice(g.Pad(x, [0, 0, 1, 0, 0, 0, 0, 0]), [0], [4], [2]),
        lambda: g.Slice(rounded(g.Concat(x, other, axis=1)), [1], [channels + 1], [1]),
        lambda: resized("nearest"),
        lambda: resized("linear"),
        swapped,
    ]
    return steps[g.rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(100))
def test_random_graphs_whose_scales_are_powers_of_two_match_even_at_ties(tmp_path, seed):
    g = Quantized(tmp_path, TYPES[seed % 4])
    g.rng = np.random.default_rng(seed)
    channels = int(g.rng.choice([1, 3, 8, 20]))

    def rounded(x):
        g.target = TYPES[g.rng.integers(2)][0]
        return g.rounded(x, 2.0 ** -g.rng.integers(3, 6), int(g.rng.choice([0, 77, 128])))

    def pick():
        return values[-1 if g.rng.random() < 0.6 else g.rng.integers(len(values))]

    values = [g.values(2, channels, 4, 4, scale=1 / 32, declared=["N" if seed % 2 else 2, channels, 4, 4])]
    for _ in range(g.rng.integers(2, 9)):
        y = random_step(g, pick(), pick(), channels, rounded)
        values.append(rounded(y) if g.rng.random() < 0.75 else y)
    g.check(values[-1], values[g.rng.integers(1, len(values) - 1)])
