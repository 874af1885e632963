"""Pruned models, from the ONNX file on."""

import json
import struct

import numpy as np
import onnx
import pytest
from models import Graph, assert_close, command, reference

import pith


def pruned(g, shape, zeros=0.9, block=(1, 1)):
    mask = g.rng.random([-(-size // step) for size, step in zip(shape, block, strict=False)]) >= zeros
    mask = mask.repeat(block[0], 0).repeat(block[1], 1)[: shape[0], : shape[1]]
    return g.noise(*shape) * mask.reshape(*mask.shape, *[1] * (len(shape) - 2)) / np.float32(np.prod(shape[1:]) ** 0.5)


def layers(tmp_path, model, **options):
    report = json.loads(command("inspect", pith.pack(model, tmp_path / "m.pith", **options), "--json").stdout)
    return [layer for layer in report["layers"] if layer["op"] in ("Conv", "Linear")]


@pytest.mark.parametrize("block", [(1, 1), (2, 1), (4, 1), (8, 1), (4, 4)])
def test_the_block_is_found_and_the_result_right(tmp_path, block):
    g = Graph()
    y = g.Relu(g.Conv(g.input((1, 130, 9, 11)), pruned(g, (203, 130, 1, 1), block=block), g.noise(203)))
    (layer,) = layers(tmp_path, g.model(y))
    assert (layer["kernel"], layer["block"]) == ("sparse", f"{block[0]}x{block[1]}")
    assert layer["zeros"] == pytest.approx(0.9, abs=0.02)
    assert (tmp_path / "m.pith").stat().st_size < 203 * 130 * 4 / 5
    g.check(y)


@pytest.mark.parametrize("block", [None, "1x1", "3x5", "16x1"])
@pytest.mark.parametrize("attributes", [{}, {"strides": [2, 3]}, {"pads": [1, 0, 2, 1]}])
def test_strides_pads_and_any_block(attributes, block):
    g = Graph()
    x = g.Transpose(g.input((2, 7, 8, 13)), perm=[0, 3, 1, 2])
    results = [
        g.Conv(x, pruned(g, (10, 13, size, size), zeros), **attributes)
        for size, zeros in [(1, 0.7), (3, 0.7), (1, 1.0)]
    ]
    g.check(*results, sparse="on", block=block)


def test_a_layer_with_free_rows_is_right_for_few_and_for_many():
    g = Graph()
    x = g.input((1, 96), ["N", 96], "x")
    model = g.model(
        g.Add(g.MatMul(x, pruned(g, (96, 96), 0.8)), x),
        g.Gemm(x, pruned(g, (50, 96), block=(4, 1)), g.noise(50), transB=1),
    )
    session = pith.InferenceSession(model)
    for feed in ({"x": g.noise(rows, 96)} for rows in (1, 300, 2)):
        assert_close(session.run(None, feed), reference(model).run(None, feed))


def test_inspect_says_why_a_layer_stayed_dense(tmp_path):
    g = Graph()
    x = g.input((1, 64, 8, 8))
    model = g.model(
        *(g.Conv(x, pruned(g, (64, 64, 1, 1), zeros)) for zeros in (0, 0.45, 0.9)),
        g.Conv(x, pruned(g, (64, 32, 1, 1)), group=2),
    )

    def verdicts(**options):
        return [layer["note"] or layer["kernel"] for layer in layers(tmp_path, model, **options)]

    assert verdicts() == [
        "too few zeros",
        "the dense kernel is quicker on this CPU",
        "sparse",
        "grouped layers have no sparse kernel",
    ]
    assert verdicts(sparse="on")[:3] == ["sparse"] * 3
    assert verdicts(sparse="on", sparsity_threshold=0.8)[1:3] == ["its zeros are below --sparsity-threshold", "sparse"]
    assert set(verdicts(sparse="off")) == {"packed with --sparse off"}


@pytest.mark.parametrize("flat", [True, False])
def test_sparse_initializers(tmp_path, flat):
    g = Graph()
    weights = pruned(g, (64, 48))
    model = g.model(g.MatMul(g.input((40, 64)), "w"))
    indices = np.flatnonzero(weights) if flat else np.argwhere(weights)
    parts = [onnx.numpy_helper.from_array(weights[weights != 0], "w"), onnx.numpy_helper.from_array(indices)]
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, weights.shape))
    assert layers(tmp_path, model)[0]["kernel"] == "sparse"
    assert_close(pith.InferenceSession(model).run(None, g.feed), [g.feed["tx0"] @ weights])


@pytest.mark.parametrize("seed", range(24))
def test_channels_that_were_pruned_whole_are_removed(tmp_path, seed):
    g = Graph(seed=seed)
    first, middle, last = g.noise(64, 5, 1, 1), g.noise(64, 1, 3, 3), g.noise(6, 64, *[1 + seed % 2 * 2] * 2) / 8
    first[g.rng.random(64) < 0.3] = middle[g.rng.random(64) < 0.2] = last[:, g.rng.random(64) < 0.3] = 0
    x = g.Relu(g.Conv(g.input((1, 5, 9, 9)), first, g.noise(64)))
    if seed // 2 % 3 == 1:
        x = g.Sigmoid(g.Conv(x, middle, g.noise(64), group=64, pads=[seed // 6 % 2] * 4))
    elif seed // 2 % 3 == 2:
        x = g.AveragePool(x, kernel_shape=[2, 2], pads=[1] * 4, count_include_pad=1)
    y = g.Conv(x, last, pads=[seed // 12] * 4)
    assert layers(tmp_path, g.model(y))[0]["shape"][-1] < 64
    g.check(y)


@pytest.mark.parametrize(
    ("starts", "columns"),
    [
        ((1, 2, 3), (0, 2, 1)),
        ((0, 2, 2), (0, 2, 1)),
        ((0, 4, 3), (0, 2, 1)),
        ((0, 2**32 - 1, 3), (0, 2, 1)),
        ((0, 2, 3), (0, 3, 1)),
        ((0, 2, 3), (2, 2, 1)),
    ],
)
def test_broken_arrays_are_refused_at_load(tmp_path, starts, columns):
    g = Graph()
    model = g.model(g.Gemm(g.input((1, 3)), np.float32([[1, 0, 2], [0, 3, 0]]), transB=1))
    whole = pith.pack(model, tmp_path / "m.pith", sparse="on", block="1x1").read_bytes()
    arrays = struct.pack("<3I3H", 0, 2, 3, 0, 2, 1)
    assert whole.count(arrays) == 1
    with pytest.raises(pith.Error, match=r"sparse weights of shape \[2,3\] are damaged"):
        pith.InferenceSession(whole.replace(arrays, struct.pack("<3I3H", *starts, *columns)))
