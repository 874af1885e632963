"""Shortcuts that trade rounding for speed stay out of the way of ops that would magnify it."""

import json

import numpy as np
import pytest
from models import Graph, assert_close, command, reference

import pith

f32 = np.float32
TINY = f32(1e-38)
MAGNIFIERS = {
    "sqrt": lambda g, y: g.Sqrt(y),
    "sign": lambda g, y: g.Sign(y),
    "ceil": lambda g, y: g.Ceil(g.Min(y, f32(0.5))),
    "log": lambda g, y: g.Log(y),
    "division": lambda g, y: g.Div(y, g.Add(y, TINY)),
    "comparison": lambda g, y: g.Greater(y, f32(0)),
    "cast": lambda g, y: g.Cast(y, to=9),
    "power": lambda g, y: g.Pow(y, f32(0.25)),
    "after a pool": lambda g, y: g.Sqrt(g.MaxPool(g.Mul(y, f32(3)), kernel_shape=[2, 2])),
}


def box_filter(g):
    """Large enough for Winograd, and exactly zero where its window is black."""
    x = np.abs(g.noise(1, 64, 32, 32))
    x[:, :, 5:19, 7:] = 0
    return g.Conv(g.input(x), np.abs(g.noise(64, 64, 3, 3)) / 500, pads=[1] * 4)


def uses_winograd(tmp_path, g, output):
    layers = json.loads(command("inspect", g.save(tmp_path / "m.onnx", output), "--json").stdout)["layers"]
    return any("winograd" in layer["kernel"] for layer in layers)


@pytest.mark.parametrize("name", MAGNIFIERS)
def test_winograd_is_not_used_before_a_magnifier(tmp_path, name):
    g = Graph()
    y = MAGNIFIERS[name](g, box_filter(g))
    assert not uses_winograd(tmp_path, g, y)
    g.check(y)


def test_winograd_is_used_before_a_root_that_is_far_from_zero(tmp_path):
    g = Graph()
    y = g.Sqrt(g.Add(g.Relu(box_filter(g)), f32(0.1)))
    assert uses_winograd(tmp_path, g, y)
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), reference(g.model(y)).run(None, g.feed), 2e-5)


GUARDS = {
    "sum": lambda g, x: g.Div(x, g.Add(x, TINY)),
    "clip": lambda g, x: g.Log(g.Clip(x, TINY)),
    "max": lambda g, x: g.Reciprocal(g.Max(x, TINY)),
    "softmax": lambda g, x: g.Log(g.Softmax(g.Mul(x, f32(-90)))),
    "clip of a layer": lambda g, x: g.Log(g.Clip(g.MatMul(x, -np.eye(2, dtype=f32)), TINY)),
    "clip of given weights": lambda g, x: g.Log(
        g.Clip(g.Conv(g.Reshape(x, [1, 1, 2]), g.input(f32([[[-1]]]))), TINY),
    ),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", GUARDS)
def test_a_denormal_guard_holds(name, threads):
    g = Graph()
    y = GUARDS[name](g, g.input(f32([[0, 1]])))
    (got,) = pith.InferenceSession(g.model(y), threads=threads).run(None, g.feed)
    assert np.isfinite(got).all()
    if name == "softmax":
        np.testing.assert_allclose(got, [[0, -90]], atol=1e-4)
    else:
        g.check(y, threads=threads)


@pytest.mark.parametrize("length", [16, 20, 15])
def test_the_phase_of_a_spectrum_is_that_of_atan2(length):
    """As PyTorch's exporter spells it. The first and the middle bin are real, so their phase is 0 or +pi."""
    g = Graph()
    signal = g.noise(1, 6 * length)
    signal[:, :length] = 0
    spectrum = g.STFT(g.input(signal[..., None]), np.int64(length), None, np.int64(length))
    real, imaginary = (g.Gather(spectrum, np.int64(part), axis=-1) for part in (0, 1))
    angle = g.Atan(g.Div(imaginary, real))
    turned = g.Where(g.Greater(imaginary, f32(0)), g.Add(angle, f32(np.pi)), g.Sub(angle, f32(np.pi)))
    (got,) = pith.InferenceSession(g.model(g.Where(g.Less(real, f32(0)), turned, angle))).run(None, g.feed)
    wanted = np.angle(np.fft.rfft(signal.reshape(1, 6, length).astype(np.float64)) + 0j)
    assert np.isclose(wanted[..., 0], np.pi).any()
    np.testing.assert_allclose(got, wanted, atol=1e-4)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap", "constant"])
def test_a_pad_between_quantizers_with_a_value(mode):
    g = Graph()
    quantization = f32(0.05), np.uint8(100)
    x = g.DequantizeLinear(g.QuantizeLinear(g.input((1, 2, 4, 4)), *quantization), *quantization)
    y = g.Pad(x, [0, 0, 1, 2, 0, 0, 2, 1], f32(1.5), mode=mode)
    g.check(g.DequantizeLinear(g.QuantizeLinear(y, *quantization), *quantization))
