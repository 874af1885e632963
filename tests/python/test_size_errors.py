"""A size error inside the graph is told in terms of the inputs."""

import numpy as np
import pytest
from models import Graph

import pith


def message_of(model, **feed):
    session = pith.InferenceSession(model)
    with pytest.raises(pith.Error, match=r'^node "') as caught:
        session.run(None, {name: np.zeros(shape, np.float32) for name, shape in feed.items()})
    return str(caught.value)


def pyramid(*strides):
    g = Graph()
    x = y = g.Conv(g.input((1, 3, 1, 1), ["N", 3, "height", "width"], "x"), g.noise(4, 3, 1, 1))
    for stride in strides:
        y = g.Conv(y, g.noise(4, 4, 3, 3), strides=[stride] * 2, pads=[1] * 4)
    factor = np.prod(strides)
    other = g.Neg(g.input((1,), ["n"], "other"))
    return g.model(g.Add(x, g.Resize(y, None, np.float32([1, 1, factor, factor]))), other)


@pytest.mark.parametrize(
    ("strides", "shape", "axes"),
    [
        ((2,) * 5, (1, 3, 375, 500), 'axis 2 (height) of "x" and axis 3 (width) of "x"'),
        ((2,) * 5, (3, 3, 64, 31), 'axis 3 (width) of "x"'),
        ((7, 2), (1, 3, 20, 28), 'axis 2 (height) of "x"'),
    ],
)
def test_a_size_has_to_be_a_multiple(strides, shape, axes):
    given = ",".join(map(str, shape))
    expected = f'; input "x" has shape [{given}]: {axes} must be a multiple of {np.prod(strides)}'
    assert message_of(pyramid(*strides), x=shape, other=3).endswith(expected)


def test_a_size_is_too_small():
    g = Graph()
    y = g.Conv(g.Conv(g.input((1, 1, 20), [1, 1, "samples"], "x"), g.noise(2, 1, 5)), g.noise(2, 2, 6))
    assert message_of(g.model(y), x=(1, 1, 7)).endswith('axis 2 (samples) of "x" must be larger, such as 10')


def test_inputs_disagree_inside_a_branch():
    g, first, second = Graph(), Graph(prefix="a"), Graph(prefix="b")
    ids, mask = (g.input((1, 2), [1, "sequence_length"], name) for name in ("ids", "mask"))
    branches = {"then_branch": first.graph(first.Neg(ids)), "else_branch": second.graph(second.Mul(ids, mask))}
    model = g.model(g.If(g.Greater(g.ReduceSum(ids), np.float32(1)), **branches))
    assert message_of(model, ids=(1, 4), mask=(1, 5)).endswith("disagree on sequence_length, which is 4 and 5")
