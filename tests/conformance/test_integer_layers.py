"""Integer layers of the sizes at which each method is chosen.

Scales are powers of two, so float arithmetic is exact too, and the results must equal ONNX Runtime's to the bit.
"""

import numpy as np
import onnx
import pytest
from models import Graph, reference

import pith

f32 = np.float32
STEP = 2.0**-5


def values(g, *shape, declared=None):
    x = g.input(g.rng.integers(0, 256, shape, np.uint8), declared)
    return g.DequantizeLinear(x, f32(STEP), np.uint8(121))


def weights(g, *shape, spread=30, kept=1.0, depth=None):
    drawn = np.clip(g.rng.normal(0, spread, shape).round(), -128, 127) * (g.rng.random(shape) < kept)
    size = spread * ((depth or np.prod(shape[1:])) * kept) ** 0.5
    return g.DequantizeLinear(drawn.astype(np.int8), f32(2 ** -np.ceil(np.log2(size))))


def quantized(g, x):
    return g.QuantizeLinear(x, f32(STEP), np.uint8(100))


def rounded(g, x):
    return g.DequantizeLinear(quantized(g, x), f32(STEP), np.uint8(100))


def check(g, result, path, **options):
    g.save(path, quantized(g, result))
    (expected,) = reference(onnx.load(path)).run(None, g.feed)
    assert len(np.unique(expected)) > 20
    session = pith.InferenceSession(path, **options)
    np.testing.assert_array_equal(session.run(None, g.feed)[0], expected)
    return session


LAYERS = {
    "pointwise": lambda g: g.Conv(values(g, 1, 200, 7, 7), weights(g, 90, 200, 1, 1)),
    "3x3": lambda g: g.Conv(values(g, 2, 40, 23, 18), weights(g, 50, 40, 3, 3, spread=60), pads=[1] * 4),
    "deep 3x3": lambda g: g.Conv(values(g, 1, 300, 6, 6), weights(g, 200, 300, 3, 3), pads=[1] * 4),
    "strided": lambda g: g.Conv(values(g, 1, 3, 41, 50), weights(g, 24, 3, 7, 7), strides=[2, 2], pads=[3] * 4),
    "depthwise": lambda g: g.Conv(values(g, 1, 72, 30, 45), weights(g, 72, 1, 5, 5), group=72, pads=[2] * 4),
    "narrow groups": lambda g: g.Conv(values(g, 1, 32, 14, 14), weights(g, 32, 8, 3, 3), group=4, pads=[1] * 4),
    "pruned": lambda g: g.Conv(values(g, 1, 150, 9, 9), weights(g, 70, 150, 1, 1, spread=70, kept=0.04)),
    "one token": lambda g: g.MatMul(values(g, 1, 300, declared=["N", 300]), weights(g, 300, 130, depth=300)),
}


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_is_exact_when_packed_and_from_the_cache(tmp_path, layer, isa):
    g = Graph()
    options = {"isa_limit": isa, "cache": tmp_path / "cache"}
    first = check(g, LAYERS[layer](g), tmp_path / "model.onnx", **options)
    written = (tmp_path / "cache").stat().st_mtime_ns
    second = pith.InferenceSession(tmp_path / "model.onnx", threads=2, **options)
    np.testing.assert_array_equal(second.run(None, g.feed)[0], first.run(None, g.feed)[0])
    assert (tmp_path / "cache").stat().st_mtime_ns == written


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 2)])
def test_integer_layers_form_a_chain(tmp_path, size, stride, threads):
    g = Graph()
    height, width, wide = 301, 203, 192
    x = rounded(g, g.Relu(g.Conv(values(g, 1, 4, height, width), weights(g, wide, 4, 1, 1))))
    window = {"strides": [stride] * 2, "pads": [size // 2] * 4}
    x = rounded(g, g.Abs(rounded(g, g.Conv(x, weights(g, wide, 1, size, size), group=wide, **window))))
    session = check(g, g.Conv(x, weights(g, 4, wide, 1, 1)), tmp_path / "model.onnx", threads=threads)
    assert session.memory < height * width * wide / 2  # The wide tensors never exist whole.
