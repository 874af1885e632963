"""Networks that run in strips, against ONNX Runtime and against themselves without a budget."""

import json

import numpy as np
import pytest
from models import Graph, assert_close, command, reference

import pith

f32 = np.float32


def conv(g, x, inputs, outputs, size=3, **options):
    weights = g.noise(outputs, inputs // options.get("group", 1), size, size) / f32(size * inputs**0.5)
    return g.Conv(x, weights, g.noise(outputs) / 4, **{"pads": [size // 2] * 4} | options)


def u_net(g, x):
    skips = [g.Relu(conv(g, x, 3, 16))]
    skips.append(g.Relu(conv(g, g.MaxPool(skips[0], kernel_shape=[2, 2], strides=[2, 2]), 16, 24)))
    y = conv(g, g.Tanh(conv(g, skips[1], 24, 32, strides=[2, 2])), 32, 32, dilations=[2, 1], pads=[2, 1, 2, 1])
    y = g.ConvTranspose(y, g.noise(32, 24, 3, 3) / 9, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1])
    y = g.Resize(conv(g, g.Concat(y, skips[1], axis=1), 48, 16), None, f32([1, 1, 2, 2]), mode="linear")
    return [g.Softmax(conv(g, g.Concat(y, skips[0], axis=1), 32, 2, 1), axis=1)]


def upscaler(g, x):
    seen = [conv(g, x, 3, 32)]
    for number in range(3):
        seen.append(g.LeakyRelu(conv(g, g.Concat(*seen, axis=1), 32 + 16 * number, 16)))
    y = g.Add(seen[0], g.Mul(conv(g, g.Concat(*seen, axis=1), 80, 32), g.Sigmoid(seen[0])))
    return [conv(g, g.DepthToSpace(conv(g, y, 32, 32), blocksize=2, mode="CRD"), 8, 1)]


def pyramid(g, x):
    """With several outputs, a split, slices, padding, and resizing to sizes that are computed."""
    fine = conv(g, g.Pad(conv(g, x, 3, 48), [0, 0, 3, 0, 0, 0, 6, 1]), 48, 48, 5, group=48)
    left, right = g.Split(fine, axis=1, num_outputs=2, outputs=2)
    coarse = g.AveragePool(
        g.Slice(right, [1], [-2], [2], [2]), kernel_shape=[3, 3], strides=[3, 2], pads=[1] * 4, ceil_mode=1
    )
    sizes = g.Concat(g.Shape(coarse, end=2), g.Shape(left, start=2), axis=0)
    both = [g.Resize(coarse, None, None, sizes, mode=mode) for mode in ("nearest", "cubic")]
    return [conv(g, g.Add(g.Mul(*both), left), 24, 1, 1), conv(g, coarse, 24, 2)]


def quantized(g, x):
    def rounded(y):
        return g.DequantizeLinear(g.QuantizeLinear(y, f32(1 / 16), np.uint8(128)), f32(1 / 16), np.uint8(128))

    def layer(y, *shape, **options):
        weights = g.DequantizeLinear(g.rng.integers(-9, 10, shape, np.int8), f32(1 / 64))
        return rounded(g.Conv(y, weights, pads=[shape[2] // 2] * 4, **options))

    wide = layer(rounded(x), 128, 3, 3, 3)
    pooled = rounded(g.MaxPool(layer(wide, 128, 1, 3, 3, group=128), kernel_shape=[2, 2], strides=[2, 2]))
    grown = rounded(g.Resize(layer(pooled, 128, 128, 3, 3), None, f32([1, 1, 2, 2]), mode="nearest"))
    return [layer(rounded(g.Add(grown, wide)), 1, 128, 1, 1)]


def model_of(network, batch=1, height=400, width=60):
    g = Graph()
    return g.model(*network(g, g.input((batch, 3, height, width), ["N", 3, "H", "W"], "x"))), g.feed


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("batch", "threads", "isa"), [(1, 1, None), (3, 2, "avx2")])
@pytest.mark.parametrize("network", [u_net, upscaler, pyramid, quantized])
def test_strips_give_the_same_result_within_the_budget(network, batch, threads, isa):
    model, feed = model_of(network, batch)
    whole = pith.InferenceSession(model, threads=threads, isa_limit=isa)
    expected = whole.run(None, feed)
    assert_close(expected, reference(model).run(None, feed), 2e-4)
    budget = whole.activation_bytes * 2 // 3
    session = pith.InferenceSession(model, threads=threads, isa_limit=isa, activation_bytes=budget)
    loaded = session.memory
    for height in (400, 36, 392, 400):
        cut = {"x": feed["x"][:, :, :height]}
        for got, wanted in zip(session.run(None, cut), whole.run(None, cut), strict=True):
            np.testing.assert_array_equal(got, wanted)
        assert session.activation_bytes <= budget
    assert session.memory - loaded <= budget + 4096


@pytest.mark.parametrize("network", [u_net, upscaler, pyramid, quantized])
def test_a_budget_that_cannot_be_met_takes_the_least_and_says_so(network):
    model, feed = model_of(network, height=1000, width=32)
    whole, session = pith.InferenceSession(model), pith.InferenceSession(model, activation_bytes=1)
    with pytest.warns(UserWarning, match="the least that this run takes is") as warned:
        results = session.run(None, feed)
    assert str(warned[0].message).endswith(f" {session.activation_bytes}")
    for got, wanted in zip(results, whole.run(None, feed), strict=True):
        np.testing.assert_array_equal(got, wanted)
    assert session.activation_bytes < whole.activation_bytes / 3


def test_more_lines_than_the_most_strips_give_the_same_result():
    model, feed = model_of(u_net, height=40_000, width=4)
    whole, session = pith.InferenceSession(model), pith.InferenceSession(model, activation_bytes=1)
    with pytest.warns(UserWarning, match="the least that this run takes is"):
        results = session.run(None, feed)
    assert_close(results, reference(model).run(None, feed), 2e-4)
    np.testing.assert_array_equal(results[0], whole.run(None, feed)[0])
    assert session.activation_bytes < whole.activation_bytes / 3


def test_a_shape_too_large_for_any_strips_is_refused_without_planning_each_line():
    def padded(g, x):
        return [g.ReduceMax(conv(g, conv(g, g.Pad(x, [0, 0, 2**31 - 99, 0, 0, 0, 0, 0]), 3, 8), 8, 8))]

    model, feed = model_of(padded, height=8, width=1)
    with pytest.raises(pith.Error, match="memory"):
        pith.InferenceSession(model, activation_bytes=1, memory_limit=1 << 26).run(None, feed)


def test_a_global_pool_only_interrupts_the_strips():
    def gated(g, x):
        y = conv(g, g.Relu(conv(g, g.Relu(conv(g, x, 3, 64)), 64, 64)), 64, 4)
        y = g.Mul(y, g.Sigmoid(g.GlobalAveragePool(y)))
        return [conv(g, g.Relu(conv(g, g.Relu(conv(g, y, 4, 64)), 64, 64)), 64, 1)]

    model, feed = model_of(gated)
    session = pith.InferenceSession(model, activation_bytes=4_000_000)
    assert_close(session.run(None, feed), reference(model).run(None, feed), 2e-4)
    assert session.activation_bytes <= 4_000_000 < 64 * feed["x"].nbytes / 3


def test_the_command_takes_a_budget_and_a_file_stores_one(tmp_path):
    (tmp_path / "m.onnx").write_bytes(model_of(u_net)[0].SerializeToString())

    def bench(model, *flags):
        result = command("bench", tmp_path / model, "--dim", "H=800", "--dim", "W=64", "--seconds", 0, "--json", *flags)
        return json.loads(result.stdout)["activation_bytes"], result.stderr

    command("pack", tmp_path / "m.onnx", "--activation-bytes", "4 MB")
    assert bench("m.pith")[0] <= 4e6 < bench("m.onnx", "--activation-bytes", "5MiB")[0] <= 5 << 20 < bench("m.onnx")[0]
    assert bench("m.pith", "--activation-bytes", 0)[0] == bench("m.onnx")[0]
    assert "the least that it takes is" in bench("m.onnx", "--activation-bytes", "1kB")[1]
    assert "kB, MB or GB" in command("bench", tmp_path / "m.pith", "--activation-bytes", "lots", status=2).stderr


def test_a_vocoder_runs_in_strips_of_time():
    g = Graph()
    y = g.Conv(g.input((1, 1, 40_001)), g.noise(32, 1, 1))
    for taps, dilation in ((3, 1), (7, 3), (6, 5)):
        pads = [(taps - 1) // 2 * dilation, taps // 2 * dilation]
        y = g.Add(y, g.Conv(g.Tanh(y), g.noise(32, 32, taps) / 15, g.noise(32), dilations=[dilation], pads=pads))
    model = g.model(g.Conv(y, g.noise(1, 32, 7), pads=[3, 3]))
    session = pith.InferenceSession(model, activation_bytes=2_000_000)
    assert_close(session.run(None, g.feed), reference(model).run(None, g.feed), 2e-5)
    assert session.activation_bytes <= 2_000_000


def test_the_transpose_of_a_large_picture_joins_the_strips(tmp_path):
    g = Graph()
    y = u_net(g, g.input((1, 3, 800, 120)))[0]
    g.check(y, activation_bytes=7_000_000)
    trace = tmp_path / "trace.json"
    command("bench", g.save(tmp_path / "m.onnx", y), "--seconds", 0, "--activation-bytes", "7MB", "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    assert [event["cat"] for event in events].count("Transpose") > 4
