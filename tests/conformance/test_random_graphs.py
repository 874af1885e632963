"""Seeded random graphs against ONNX Runtime. A mismatch is reported as the smallest graph that still shows it."""

import differential
import numpy as np
import onnx
import pytest
from models import Graph
from random_graphs import RandomGraph

import pith

pytestmark = pytest.mark.filterwarnings("ignore:activation_bytes")


def check_seed(seed):
    print("seed", seed)
    graph = RandomGraph(seed)
    session = pith.InferenceSession(graph.model, **graph.options)
    anew = differential.pith_with(**graph.options)

    def run(model, feed):
        """One session meets every size of the whole graph."""
        return session.run(None, feed) if model is graph.model else anew(model, feed)

    for feed in graph.feeds():
        differential.check(graph.model, feed, run)
    # ONNX Runtime refuses an empty batch in some operators, but the shapes follow from the others.
    if graph.declared[0] == "N":
        shapes = [(0, *y.shape[1:]) for y in differential.run_reference(graph.model, feed)]
        assert [y.shape for y in session.run(None, {"x": feed["x"][:0]})] == shapes


@pytest.mark.parametrize("first_seed", range(0, 1000, 100))
def test_random_graphs(first_seed):
    for seed in range(first_seed, first_seed + 100):
        check_seed(seed)


@pytest.mark.long
@pytest.mark.parametrize("first_seed", range(0, 20_000, 500))
def test_many_random_graphs(first_seed):
    for seed in range(first_seed, first_seed + 500):
        check_seed(seed)


def set_attribute(node, name, change):
    for attribute in node.attribute:
        if attribute.name == name:
            attribute.CopyFrom(onnx.helper.make_attribute(name, change(onnx.helper.get_attribute_value(attribute))))


# Mistakes that a pass could make, each for one kind of node.
FAULTS = {
    "a lost bias": ("Conv", lambda node: node.input.__delitem__(slice(2, None))),
    "reflection as edge": (
        "Pad",
        lambda node: set_attribute(node, "mode", lambda mode: mode.replace(b"reflect", b"edge")),
    ),
    "a slope that is 1% off": ("LeakyRelu", lambda node: set_attribute(node, "alpha", lambda alpha: alpha * 1.01)),
    "the other GELU": ("Gelu", lambda node: node.ClearField("attribute") or setattr(node, "op_type", "HardSwish")),
    "counted padding": (
        "AveragePool",
        lambda node: node.attribute.append(onnx.helper.make_attribute("count_include_pad", 1)),
    ),
    "a lost zero point": ("DequantizeLinear", lambda node: node.input.__delitem__(slice(2, None))),
    "swapped operands": ("Sub", lambda node: node.input.reverse()),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_and_shrunk(name):
    op_type, plant = FAULTS[name]

    def faulty(model, feed):
        model = onnx.ModelProto.FromString(model.SerializeToString())
        for node in model.graph.node:
            if node.op_type == op_type:
                plant(node)
        return differential.pith_with()(model, feed)

    cases = ((graph.model, next(graph.feeds())) for graph in map(RandomGraph, range(300)))
    model, feed = next(case for case in cases if differential.difference(*case, faulty))
    small, feed = differential.shrunk(model, feed, faulty)
    computed = differential.computed_tensors(small, feed)
    assert op_type in {node.op_type for node in small.graph.node}
    assert len(computed) <= 2
    assert differential.difference(small, feed, differential.pith_with()) is None


def test_a_value_at_a_jump_excuses_only_the_elements_that_it_reaches():
    g = Graph()
    model = g.model(g.Floor(g.Mul(g.input(np.float32([10, 2.5, 7.7])), np.float32(0.1))))
    assert differential.difference(model, g.feed, lambda *_: [np.float32([0, 0, 0])]) is None
    assert differential.difference(model, g.feed, lambda *_: [np.float32([1, 0, 1])]) is not None
