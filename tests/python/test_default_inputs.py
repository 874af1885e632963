"""Inputs that have a default value."""

import json

import pytest
from models import Graph, assert_close, command, reference

import pith


def with_default(g, value, name):
    g.input(value, name=name)
    g.constant(g.feed.pop(name))
    g.initializers[-1].name = name
    return name


def old_export(g):
    """It lists every weight as an input."""
    y = g.input((1, 4, 6, 6))
    for i in range(3):
        y = g.Relu(g.Conv(y, with_default(g, (4, 4, 1, 1), f"w{i}"), with_default(g, (4,), f"b{i}")))
    return g.model(y)


def check_feeds(session, model, *feeds):
    for feed in feeds:
        assert_close(session.run(None, feed), reference(model).run(None, feed))


def test_a_setting_can_be_fed_and_left_out_again(tmp_path):
    g = Graph()
    model = g.model(g.Mul(g.input((2, 3)), with_default(g, (3,), "gain")))
    session = pith.InferenceSession(pith.pack(model, tmp_path / "m.pith"))
    assert [port.name for port in session.get_inputs()] == list(g.feed)
    assert [port.name for port in session.get_overridable_initializers()] == ["gain"]
    check_feeds(session, model, g.feed, g.feed | {"gain": g.noise(3)}, g.feed)


def test_listed_weights_are_packed_as_constants(tmp_path):
    g = Graph()
    model = old_export(g)
    packed = pith.pack(model, tmp_path / "m.pith")
    layers = json.loads(command("inspect", packed, "--json").stdout)["layers"]
    assert [layer["zeros"] for layer in layers if layer["op"] == "Conv"] == [0] * 3
    with pytest.raises(pith.Error, match='"b1" was packed as a constant'):
        pith.InferenceSession(packed).run(None, g.feed | {"b1": g.noise(4)})
    session = pith.InferenceSession(pith.pack(model, packed, feed=["b1"]))
    check_feeds(session, model, g.feed | {"b1": g.noise(4)}, g.feed)


def test_any_weight_of_an_onnx_model_can_be_fed():
    g = Graph()
    model = old_export(g)
    feeds = g.feed, g.feed | {"w2": g.noise(4, 4, 1, 1)}, g.feed | {"b0": g.noise(4)}, g.feed
    check_feeds(pith.InferenceSession(model), model, *feeds)


def test_feed_names_an_input_with_a_default(tmp_path):
    with pytest.raises(pith.Error, match='"w9", which is no input with a default'):
        pith.pack(old_export(Graph()), tmp_path / "m.pith", feed=["w9"])
