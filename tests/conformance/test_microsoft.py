"""ONNX Runtime's own operators, against it."""

from functools import partial

import numpy as np
import pytest
from models import Graph


def operator(g, name):
    return partial(getattr(g, name), domain="com.microsoft")


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", []), ("Clip", [0.0, 1.5]), ("LeakyRelu", [0.1]), ("HardSigmoid", [0.2, 0.4]), ("Tanh", [])],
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
    words, segments, mask = (g.input(np.int32(rows)) for rows in ([[1, 6, 2]], [[0, 1, 1]], [[1, 1, 0]]))
    g.check(
        *operator(g, "EmbedLayerNormalization")(
            words, segments, g.noise(7, 8), g.noise(5, 8), g.noise(2, 8), g.noise(8), g.noise(8), mask, outputs=2
        )
    )


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", [None, [3, 2], [[1, 1, 1], [1, 0, 1]]])
def test_attention(mask, unidirectional):
    g = Graph()
    x, mask = g.input((2, 3, 8)), mask and g.input(np.int32(mask))
    attributes = {"num_heads": 2, "unidirectional": unidirectional}
    apart = operator(g, "MultiHeadAttention")(
        x, g.input((2, 3, 8)), g.input((2, 3, 8)), g.noise(24), mask, **attributes
    )
    g.check(operator(g, "Attention")(x, g.noise(8, 24) / 3, g.noise(24), mask, **attributes), apart)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[2], [[4, 0, 1]]])
def test_rotary_embedding(positions, interleaved):
    g = Graph()
    g.check(
        operator(g, "RotaryEmbedding")(
            g.input((1, 3, 16)), g.input(positions), g.noise(6, 4), g.noise(6, 4), interleaved=interleaved
        )
    )
