"""Every pass that looks past an activation, with every activation in its way."""

import differential
import numpy as np
import pytest
from models import Graph
from random_graphs import ACTIVATIONS, FUSED, MICROSOFT

f32 = np.float32


def conv(g, x, outputs=16, inputs=16, size=1, **window):
    return g.Conv(x, g.noise(outputs, inputs, size, size) / f32(size * inputs**0.5), g.noise(outputs), **window)


def half_dead(g, *shape):
    weights = g.noise(*shape) / 4
    weights[::2] = 0
    return weights


def dead_channels(g, x, f):
    return conv(g, f(g.Conv(x, half_dead(g, 32, 16, 1, 1), g.noise(32) * (np.arange(32) % 4 > 0).astype(f32))), 8, 32)


def dead_channels_before_padding(g, x, f):
    return conv(g, f(g.Conv(x, half_dead(g, 32, 16, 1, 1), g.noise(32))), 8, 32, 3, pads=[1] * 4)


def unread_channels(g, x, f):
    return g.Conv(f(conv(g, x, 32)), half_dead(g, 32, 8, 1, 1).swapaxes(0, 1))


def factors(g, x, f):
    y = f(g.Mul(conv(g, x), g.noise(16, 1, 1)))
    return g.Concat(g.Mul(y, f32(2)), g.Add(g.Mul(f(conv(g, x)), g.noise(16, 1, 1)), g.noise(16, 1, 1)), axis=1)


def positive_factors(g, x, f):
    return g.Mul(f(conv(g, x)), 1 + g.noise(16, 1, 1) ** 2)


def residual(g, x, f):
    return g.Add(f(g.Add(conv(g, x), x)), f(conv(g, x)))


def padding(g, x, f):
    return conv(g, f(g.Pad(f(x), [0, 0, 1, 1, 0, 0, 1, 1])), size=3)


def transposes(g, x, f):
    return g.MaxPool(g.Transpose(f(g.Transpose(conv(g, x), perm=[0, 2, 1, 3])), perm=[0, 2, 1, 3]), kernel_shape=[2, 2])


def two_in_a_row(g, x, f):
    return g.Relu(f(g.Clip(f(conv(g, x)), f32(-1), f32(0.8))))


def quantizers(g, x, f):
    def rounded(y, scale, zero):
        return g.DequantizeLinear(g.QuantizeLinear(y, f32(scale), zero), f32(scale), zero)

    weights = rounded(g.noise(16, 16, 1, 1) / 4, 0.007, np.int8(0))
    y = rounded(f(g.Conv(rounded(x, 0.031, np.uint8(120)), weights)), 0.023, np.uint8(90))
    return rounded(f(y), 0.017, np.int8(-9))


PATTERNS = [dead_channels, dead_channels_before_padding, unread_channels, factors, positive_factors, residual, padding]
PATTERNS += [transposes, two_in_a_row, quantizers]


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_pattern_around_an_activation(name):
    for pattern in PATTERNS:
        g = Graph()
        y = pattern(g, g.input((1, 16, 5, 6)), lambda x, g=g: ACTIVATIONS[name](g, x))
        differential.check(g.model(y), g.feed, differential.pith_with())


@pytest.mark.parametrize("name", FUSED)
def test_dead_channels_of_a_fused_gemm(name):
    g = Graph()
    hidden = g.FusedGemm(
        g.input((3, 16)), half_dead(g, 32, 16), g.noise(32), transB=1, activation=name, **FUSED[name], **MICROSOFT
    )
    g.check(g.Gemm(hidden, half_dead(g, 32, 8)[::-1]))
