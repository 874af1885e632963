"""Layers that run together, at sizes at which they do."""

import json

import numpy as np
import pytest
from models import Graph, assert_close, command, reference

import pith


def turns_of(model, folder, *flags):
    """How often each layer runs in one run of the model. A layer of a chain has a turn for each band."""
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    command("bench", folder / "m.onnx", "--seconds", 0, "--trace", folder / "trace.json", *flags)
    names = [event["name"] for event in json.loads((folder / "trace.json").read_text())["traceEvents"]]
    return {name: names.count(name) for name in names}


def ops_of(model, folder):
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return [layer["op"] for layer in json.loads(command("inspect", folder / "m.onnx", "--json").stdout)["layers"]]


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_layers_on_a_large_map(seed, tmp_path):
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
    assert sum(turns > 10 for turns in turns_of(model, tmp_path).values()) >= 2


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize(("size", "widths"), [(3, (24, 24)), (3, (17, 40, 16)), (1, (16, 48, 32)), (1, (64, 64))])
def test_a_layer_reads_the_parts_of_a_concat_where_they_are(size, widths, isa):
    g = Graph()
    x = g.input((2, 1, 45, 38))
    parts = [g.Tanh(g.Conv(x, g.noise(width, 1, 1, 1), g.noise(width))) for width in widths]
    weights = g.noise(32, sum(widths), size, size)
    y = g.Conv(g.Concat(*parts, axis=1), weights, g.noise(32), pads=[size // 2] * 4)
    model = g.model(g.ReduceMax(y, [1]))
    session = pith.InferenceSession(model, isa_limit=isa)
    assert_close(session.run(None, g.feed), reference(model).run(None, g.feed), 2e-5)
    copied = g.model(g.ReduceMax(y, [1]), g.ReduceMax(g.nodes[-3].input[0], [1]))
    other = pith.InferenceSession(copied, isa_limit=isa)
    np.testing.assert_array_equal(other.run(None, g.feed)[0], session.run(None, g.feed)[0])
    assert session.activation_bytes < other.activation_bytes - g.feed[x].nbytes * 8  # There the Concat is needed.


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
def test_attention_broadcasts(queries, keys, values, mask, transposed, tmp_path):
    g = Graph()
    swap = [*range(len(keys) - 2), len(keys) - 1, len(keys) - 2]
    right = g.Transpose(g.input(keys), perm=swap) if transposed else g.input(g.noise(*keys).transpose(swap).copy())
    scores = g.Mul(g.MatMul(g.input(queries), right), np.float32(0.3))
    y = g.MatMul(g.Softmax(g.Add(scores, g.input(mask)) if mask else scores, axis=-1), g.input(values))
    g.check(y, threads=2)
    assert "Attention" in ops_of(g.model(y), tmp_path)
