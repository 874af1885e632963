"""ONNX Runtime's own operators, against it. Those that it cannot run on a CPU are held to the ones they fuse."""

from functools import partial

import numpy as np
import onnx
import pytest
from models import Graph, assert_close, onnxruntime, reference

import pith


def operator(g, name):
    return partial(getattr(g, name), domain="com.microsoft")


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Clip", [0.0, 1.5]),
        ("LeakyRelu", [0.1]),
        ("HardSigmoid", [0.2, 0.4]),
        ("Tanh", []),
        ("Sigmoid", []),
        ("HardSwish", []),
    ],
)
def test_fused_conv(activation, parameters):
    g = Graph()
    attributes = {"activation": activation} | ({"activation_params": parameters} if parameters else {})
    g.check(
        operator(g, "FusedConv")(
            g.input((1, 3, 5, 5)), g.noise(4, 3, 3, 3), g.noise(4), g.input((1, 4, 3, 3)), **attributes
        )
    )


@pytest.mark.parametrize("flag", ["transA", "transB", "transBatchA", "transBatchB"])
def test_fused_products(flag):
    g = Graph()
    product = operator(g, "FusedMatMul")(g.input((3, 3, 3, 3)), g.input((3, 3, 3, 3)), alpha=0.5, **{flag: 1})
    g.check(
        product,
        operator(g, "FusedGemm")(
            g.input((2, 3)), g.noise(4, 3), g.noise(4), transB=1, activation="LeakyRelu", activation_alpha=0.2
        ),
    )


def test_activations_and_normalizations():
    g = Graph()
    x, skip, vector = g.input((2, 3, 8)), g.input((2, 3, 8)), partial(g.noise, 8)
    g.check(
        *(operator(g, name)(x) for name in ("Gelu", "FastGelu", "QuickGelu")),
        *(operator(g, name)(x, vector()) for name in ("BiasGelu", "FastGelu")),
        *operator(g, "SkipLayerNormalization")(x, skip, vector(), vector(), vector(), outputs=4)[::3],
        operator(g, "SkipSimplifiedLayerNormalization")(x, skip, vector(), epsilon=1e-5),
        g.SimplifiedLayerNormalization(x, vector()),
    )


def test_embedding():
    g = Graph()
    words, segments, mask = (g.input(np.int32(rows)) for rows in ([[1, 6, 2]], [[0, 1, 1]], [[1, 2, 0]]))
    g.check(
        *operator(g, "EmbedLayerNormalization")(
            words, segments, g.noise(7, 8), g.noise(5, 8), g.noise(2, 8), g.noise(8), g.noise(8), mask, outputs=2
        )
    )


def check_against_spelled_out(g, fused, spelled_out):
    actual = pith.InferenceSession(g.model(*fused)).run(None, g.feed)
    g.nodes = [node for node in g.nodes if not node.domain]
    assert_close(actual, reference(g.model(*spelled_out)).run(None, g.feed))


@pytest.mark.parametrize(
    "activation",
    [
        "Celu",
        "Elu",
        "HardSigmoid",
        "LeakyRelu",
        "ParametricSoftplus",
        "Relu",
        "ScaledTanh",
        "Selu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
        "ThresholdedRelu",
    ],
)
@pytest.mark.parametrize("numbers", [(0.3, 1.7, 0.6), (1.5, -0.4, -2.0)])
def test_every_activation_of_fused_gemm(activation, numbers):
    g = Graph()
    attributes = dict(zip(("activation_alpha", "activation_beta", "activation_gamma"), numbers, strict=True))
    gemm = partial(operator(g, "FusedGemm"), activation=activation, **attributes)
    g.check(
        gemm(g.input((5, 3)), g.noise(3, 20), g.noise(20)),
        gemm(g.input((3, 5)), g.input((4, 3)), g.noise(5, 1), transA=1, transB=1, alpha=0.5, beta=2.0),
    )


def test_an_activation_without_its_numbers_is_an_error():
    g = Graph()
    y = operator(g, "FusedConv")(g.input((1, 1, 3, 3)), g.noise(1, 1, 1, 1), activation="Clip")
    with pytest.raises(pith.Error, match="too few activation_params"):
        pith.InferenceSession(g.model(y))


def test_small_fusions():
    g = Graph()
    x, y = g.input((2, 3, 8), ["n", "m", 8]), g.input((2, 3, 8))
    g.check(
        operator(g, "TransposeMatMul")(x, y, transB=1, alpha=0.5),
        operator(g, "GatedAdd")(x, y, g.input((2, 3, 1))),
        operator(g, "ScaledSiLU")(x, alpha=0.7),
        operator(g, "ScaledSiLU")(x, np.float32(1.5), alpha=0.7),
        *(operator(g, "GatedRMSNorm")(x, g.noise(4), y, activation=name) for name in ("silu", "sigmoid")),
    )


@pytest.mark.parametrize("shape", [(2, 3, 8), (3, 8)])
def test_statistics_of_normalizations(shape):
    g = Graph(14)
    x, skip = g.input(shape), g.input((3, 8))
    g.check(
        *operator(g, "SkipLayerNormalization")(x, skip, g.noise(8), None, g.noise(8), outputs=4),
        *operator(g, "SkipSimplifiedLayerNormalization")(x, skip, g.noise(8), g.noise(8), outputs=4, epsilon=0.1),
        *g.SimplifiedLayerNormalization(x, g.noise(*shape[1:]), axis=1, outputs=2),
    )


def test_fusions_for_gpus():
    g = Graph()
    x, skip, bias, weights = g.input((2, 3, 8)), g.input((2, 3, 8)), g.noise(8), g.noise(8, 8)
    inner, outer = g.input((2, 1, 8)), g.input((1, 3, 8))
    left, right = g.Split(g.Add(x, bias), axis=-1, num_outputs=2, outputs=2)
    pairs = {
        operator(g, "BiasAdd")(x, bias, skip): g.Add(g.Add(x, bias), skip),
        operator(g, "BiasSplitGelu")(x, bias): g.Mul(left, g.Gelu(right)),
        operator(g, "GemmFastGelu")(x, weights, bias): g.Gelu(g.Add(g.MatMul(x, weights), bias), approximate="tanh"),
        operator(g, "BiasSoftmax")(x, inner, axis=2, is_inner_broadcast=1): g.Softmax(g.Add(x, inner)),
        operator(g, "BiasSoftmax")(x, outer, axis=-1, is_inner_broadcast=0): g.Softmax(g.Add(x, outer)),
        operator(g, "BiasSoftmax")(x, outer, is_inner_broadcast=0): g.Reshape(
            g.Softmax(g.Flatten(g.Add(x, outer))), [2, 3, 8]
        ),
    }
    check_against_spelled_out(g, pairs, pairs.values())


@pytest.mark.parametrize("channels_last", [0, 1])
def test_group_norm(channels_last):
    g = Graph()
    x, skip, (gamma, beta, bias) = g.input((2, 6, 3, 5), ["n", 6, "h", "w"]), g.noise(2, 6), g.noise(3, 6)
    laid_out = partial(g.Transpose, perm=[0, 2, 3, 1]) if channels_last else g.Identity
    attributes = {"groups": 3, "channels_last": channels_last}
    total = g.Add(x, (skip + bias)[..., None, None])
    plain, skipped = (g.GroupNormalization(each, gamma, beta, num_groups=3) for each in (x, total))
    check_against_spelled_out(
        g,
        [
            operator(g, "GroupNorm")(laid_out(x), gamma, beta, activation=1, **attributes),
            *operator(g, "SkipGroupNorm")(laid_out(x), gamma, beta, skip, bias, activation=0, outputs=2, **attributes),
        ],
        [laid_out(g.Mul(plain, g.Sigmoid(plain))), laid_out(skipped), laid_out(total)],
    )


def test_convolutions_with_channels_last():
    g = Graph()
    x, residual, weights, bias = g.input((2, 4, 6, 5)), g.input((2, 6, 3, 4)), g.noise(6, 2, 3, 2), g.noise(6)
    last, window = partial(g.Transpose, perm=[0, 2, 3, 1]), {"group": 2, "strides": [2, 1], "pads": [1, 0, 1, 0]}
    y = g.Conv(x, weights, bias, **window)
    fused = [
        operator(g, "NhwcConv")(last(x), weights.transpose(0, 2, 3, 1), bias, **window),
        operator(g, "NhwcFusedConv")(last(x), weights, bias, last(residual), activation="Relu", **window),
    ]
    check_against_spelled_out(g, fused, [last(y), last(g.Relu(g.Add(y, residual)))])


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3], "strides": [2], "ceil_mode": 1},
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "dilations": [1, 2]},
        {"kernel_shape": [2, 3], "strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"kernel_shape": [2, 2, 2]},
    ],
)
def test_max_pool_with_channels_last(window, dtype):
    g = Graph()
    x = g.rng.integers(0, 256, (2, *(8, 7, 4)[: len(window["kernel_shape"])], 5)).astype(dtype)
    g.check(operator(g, "NhwcMaxPool")(g.input(x), **window))


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize("counts_padding", [0, 1])
@pytest.mark.parametrize("pads", [[0, 0], [1, 1], [0, 0, 0, 0], [1, 0, 1, 1], [0, 1, 0, 0, 1, 0]])
def test_quantized_average_of_windows_that_hang_over(pads, counts_padding, channels_last):
    g, axes = Graph(), len(pads) // 2
    x = g.input(g.rng.integers(0, 256, (2, 6, 6, 8, 6)[: 2 + axes], np.uint8))
    window = {"kernel_shape": [3] * axes, "strides": [2] * axes, "pads": pads, "ceil_mode": 1}
    levels = np.float32(0.1), np.uint8(9), np.float32(0.1137), np.uint8(20)
    pool = operator(g, "QLinearAveragePool")
    g.check(pool(x, *levels, count_include_pad=counts_padding, channels_last=channels_last, **window))


@pytest.mark.parametrize("scale", [1 / 256, 1 / 255, 0.0041, 0.0253])
@pytest.mark.parametrize("opset", [11, 13])
def test_quantized_softmax(scale, opset):
    g = Graph()
    x = g.input(g.rng.integers(-128, 128, (4, 3, 5), np.int8))
    levels = np.float32(0.03), np.int8(9), np.float32(scale), np.int8(-128)
    g.check(operator(g, "QLinearSoftmax")(x, *levels, opset=opset, axis=1))


def test_quantized_mean():
    g = Graph()
    x, levels = g.input(g.rng.integers(0, 256, (2, 5, 7), np.uint8)), (np.float32(0.1), np.uint8(100))
    to, how = (np.float32(0.07), np.uint8(90)), {"axes": [1, -1], "keepdims": 0}
    mean = g.ReduceMean(g.DequantizeLinear(x, *levels), how["axes"], keepdims=0)
    fused = operator(g, "QLinearReduceMean")(x, *levels, *to, **how)
    check_against_spelled_out(g, [fused], [g.QuantizeLinear(mean, *to)])


def test_product_of_16_bits():
    g = Graph()
    left, right = (g.rng.integers(-9000, 9000, shape, np.int16) for shape in ((2, 3, 5), (5, 4)))
    g.check(operator(g, "MatMulInteger16")(g.input(left), right))


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embedding(has_segments):
    g = Graph()
    words, segments, mask = (g.input(np.int32(rows)) for rows in ([[1, 6, 2]], [[0, 1, 1]], [[1, 1, 0]]))
    tables = [g.rng.integers(0, 256, shape, np.uint8) for shape in ((7, 8), (5, 8), (2, 8), 8, 8)]
    scales, zeros = [*np.float32([0.01, 0.02, 0.03, 0.005, 0.004])], [*np.uint8([128, 100, 7, 3, 200])]
    if not has_segments:
        segments = tables[2] = scales[2] = zeros[2] = None
    g.check(*operator(g, "QEmbedLayerNormalization")(words, segments, *tables, mask, *scales, *zeros, outputs=2))


def test_forerunners_of_standard_operators():
    g = Graph()
    x, grid = g.input((2, 3, 4, 5), ["n", 3, "h", 5]), g.input((2, 3, 2, 2))
    g.check(
        operator(g, "GridSample")(x, grid),
        operator(g, "GridSample")(x, grid, mode="nearest", padding_mode="border", align_corners=1),
        operator(g, "GridSample")(x, grid, mode="bicubic", padding_mode="reflection"),
        operator(g, "Trilu")(x),
        operator(g, "Trilu")(x, g.input(np.int64(-1)), upper=0),
        operator(g, "Pad")(x, [[0, 1, 0, 2, 0, 0, -1, 1]], np.float32([7])),
        operator(g, "Pad")(x, [0, 0, 1, 2, 0, 0, 2, 1], np.float32([7]), mode="reflect"),
        *(operator(g, "ExpandDims")(x, axis) for axis in (np.int32(-1), np.int32(0), g.input(np.int32(2)))),
        operator(g, "GatherND")(x, np.int32([[1, 2], [0, -1]])),
        *operator(g, "Unique")(g.input(np.float32([3, 1, 3, 2, 1, 3])), outputs=3),
        *(operator(g, "UnfoldTensor")(x, **how) for how in ({"size": 2, "step": 2}, {"size": 3, "dim": 2})),
        *(operator(g, "CDist")(g.input((3, 4)), g.noise(5, 4), metric=name) for name in ("euclidean", "sqeuclidean")),
    )


@pytest.mark.parametrize("declared", [[5], ["n"]])
def test_a_window_larger_than_the_tensor_is_an_error(declared):
    g = Graph()
    y = operator(g, "UnfoldTensor")(g.input((5,), declared), size=2**31 - 1)
    with pytest.raises(pith.Error, match="larger than its input"):
        pith.InferenceSession(g.model(y)).run(None, g.feed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, np.int32, np.int64])
def test_range(dtype):
    g = Graph()
    g.check(
        operator(g, "Range")(g.input(dtype(2)), g.input(dtype(7))),
        operator(g, "Range")(g.input(dtype([9])), dtype([-2]), dtype([-3])),
    )


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(3, 4), (1, 1), (1, 5)])
def test_crop_and_resize(mode, size):
    g = Graph()
    boxes = np.float32([[0, 0, 1, 1], [0.9, 0.8, 0.1, 0.3], [-0.2, 0.1, 0.7, 1.3], [0.25, 0.5, 0.25, 0.5]])
    inputs = g.input((2, 3, 7, 6)), g.input(boxes, ["n", 4]), g.input(np.int32([0, 1, 1, 0]), ["n"])
    crop = partial(operator(g, "CropAndResize"), *inputs, mode=mode, extrapolation_value=-5.0)
    g.check(crop(np.int32(size)), crop(g.input(np.int32(size))))


@pytest.mark.parametrize("level", ["BASIC", "EXTENDED", "ALL"])
def test_a_model_that_onnx_runtime_saved(tmp_path, level):
    g = Graph()
    y = g.MaxPool(g.Relu(g.Conv(g.input((1, 16, 8, 8)), g.noise(16, 16, 3, 3) / 12)), kernel_shape=[2, 2])
    y = g.Selu(g.Gemm(g.Flatten(g.GlobalAveragePool(y)), g.noise(16, 5), g.noise(5)))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "saved.onnx"), 4
    expected = onnxruntime.InferenceSession(g.model(y).SerializeToString(), options).run(None, g.feed)
    if any(node.domain == "com.microsoft.nchwc" for node in onnx.load(tmp_path / "saved.onnx").graph.node):
        with pytest.raises(pith.Error, match="ORT_ENABLE_EXTENDED"):
            pith.InferenceSession(tmp_path / "saved.onnx")
    else:
        assert_close(pith.InferenceSession(tmp_path / "saved.onnx").run(None, g.feed), expected)
