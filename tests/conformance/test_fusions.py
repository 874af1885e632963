"""Layers that run together, at sizes at which they do."""

import numpy as np
import pytest
from models import Graph, assert_close, reference

import pith


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_layers_on_a_large_map(seed):
    g = Graph(seed=seed)

    def pick(*choices):
        return choices[g.rng.integers(len(choices))]

    channels = 24
    x = g.input((pick(1, 2), channels, pick(150, 211), pick(160, 97)))
    y = x = g.Relu(x)
    if seed % 3 == 0:
        y = g.Add(g.Conv(g.Conv(x, g.noise(48, 24, 1, 1) / 5), g.noise(24, 48, 1, 1) / 7), x)
    for _ in range(4):
        size, stride = pick(1, 2, 3, 5), pick(1, 1, 1, 2, 3)
        window = {"strides": [stride, 1], "kernel_shape": [size, size], "pads": g.rng.integers(0, size, 4).tolist()}
        kind = pick("depthwise", "depthwise", "dense", "MaxPool", "AveragePool")
        if kind.endswith("Pool"):
            y = getattr(g, kind)(y, **window)
            continue
        group, outputs = (channels, channels) if kind == "depthwise" else (1, pick(3, 32, 40))
        window |= {"dilations": [pick(1, 2), 1], "pads": g.rng.integers(0, 7, 4).tolist()}
        y = g.Conv(
            y, g.noise(outputs, channels // group, size, size) / size / 3, g.noise(outputs), group=group, **window
        )
        y, channels = pick(g.Relu, g.Tanh, g.Identity)(y), outputs
    model = g.model(y)
    one, two = (pith.InferenceSession(model, threads=threads).run(None, g.feed) for threads in (1, 2))
    assert_close(one, reference(model).run(None, g.feed), 2e-5)
    np.testing.assert_array_equal(one[0], two[0])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "values", "mask"),
    [
        ((2, 3, 100, 8), (2, 3, 37, 8), (2, 3, 37, 19), None),
        ((2, 3, 5, 8), (2, 1, 7, 8), (3, 7, 4), (2, 1, 1, 7)),
        ((5, 8), (7, 8), (7, 4), (3, 5, 1)),
        ((2, 1, 8), (2, 1, 8), (2, 6, 4), (4, 6)),
        ((2, 5, 8), (2, 0, 8), (2, 0, 4), None),
    ],
)
def test_attention_broadcasts(queries, keys, values, mask, transposed):
    g = Graph()
    swap = [*range(len(keys) - 2), len(keys) - 1, len(keys) - 2]
    right = g.Transpose(g.input(keys), perm=swap) if transposed else g.input(g.noise(*keys).transpose(swap).copy())
    scores = g.Mul(g.MatMul(g.input(queries), right), np.float32(0.3))
    y = g.MatMul(g.Softmax(g.Add(scores, g.input(mask)) if mask else scores, axis=-1), g.input(values))
    g.check(y, threads=2)
