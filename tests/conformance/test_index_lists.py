"""Moves that become a list of rows for a layer to read, and constant indices that become fewer."""

import itertools
import re

import numpy as np
import pytest
from models import Graph, assert_close, command, reference

import pith

HEIGHT, WIDTH, CHANNELS = 12, 16, 24


def packed_graph(g, tmp_path, *outputs):
    return command("pack", g.save(tmp_path / "m.onnx", *outputs), "--print-graph").stdout


def moves_in(graph):
    return re.findall(r"float32\S* = (Gather|Transpose|Concat|Slice)\(", graph)


def picture(g, batch=2):
    return g.input((batch, HEIGHT, WIDTH, CHANNELS), ["N", HEIGHT, WIDTH, CHANNELS])


def linear(g, x, outputs=CHANNELS, zeros=0.0):
    weights = g.noise(CHANNELS, outputs) / 5
    return g.Add(g.MatMul(x, weights * (g.rng.random(weights.shape) >= zeros)), g.noise(outputs))


def roll(g, x, shift):
    for axis in (1, 2):
        x = g.Concat(g.Slice(x, [shift], [99], [axis]), g.Slice(x, [0], [shift], [axis]), axis=axis)
    return x


def partition(g, x):
    tiles = g.Reshape(x, [-1, HEIGHT // 4, 4, WIDTH // 4, 4, CHANNELS])
    return g.Reshape(g.Transpose(tiles, perm=[0, 1, 3, 2, 4, 5]), [-1, 16, CHANNELS])


def join(g, windows):
    tiles = g.Reshape(windows, [-1, HEIGHT // 4, WIDTH // 4, 4, 4, CHANNELS])
    return g.Reshape(g.Transpose(tiles, perm=[0, 1, 3, 2, 4, 5]), [-1, HEIGHT, WIDTH, CHANNELS])


def check_at_changing_batches(g, *outputs, **options):
    model = g.model(*outputs)
    session, expected = pith.InferenceSession(model, **options), reference(model)
    for batch in (2, 1, 5, 2):
        feed = dict.fromkeys(g.feed, g.noise(batch, HEIGHT, WIDTH, CHANNELS))
        assert_close(session.run(None, feed), expected.run(None, feed), 2e-5)


@pytest.mark.parametrize(("shift", "zeros", "threads"), list(itertools.product([0, 2], [0, 0.95], [1, 2])))
def test_shifted_windows_are_two_lists(tmp_path, shift, zeros, threads):
    g = Graph()
    x = picture(g)
    inside = g.Softmax(linear(g, partition(g, roll(g, x, shift) if shift else x), zeros=zeros), axis=1)
    y = join(g, linear(g, inside, zeros=zeros))
    y = g.Add(x, roll(g, y, -shift) if shift else y)
    check_at_changing_batches(g, y, threads=threads)
    assert moves_in(packed_graph(g, tmp_path, y)) == ["Gather", "Gather"]


def test_a_layer_reads_the_listed_rows_where_they_lie():
    g = Graph()
    x = picture(g, 40)
    y = linear(g, partition(g, roll(g, x, 1)), 16)
    session = pith.InferenceSession(g.model(y))
    results = session.run(None, g.feed)
    assert_close(results, reference(g.model(y)).run(None, g.feed))
    assert session.activation_bytes < 1.2 * g.feed[x].nbytes + results[0].nbytes


def test_the_source_of_a_list_outlives_its_other_readers():
    g = Graph()
    x = g.Softmax(picture(g))
    windows = partition(g, x)
    later = g.Softmax(g.Tanh(x), axis=1)
    check_at_changing_batches(g, g.Add(linear(g, windows), g.Reshape(later, [-1, 16, CHANNELS])))


@pytest.mark.parametrize("other", ["layer", "residual", "output", "source"])
def test_moved_rows_with_another_reader(other):
    g = Graph()
    x = g.Softmax(picture(g))
    windows = partition(g, roll(g, x, 3))
    y = linear(g, windows)
    outputs = {
        "layer": lambda: [y, linear(g, windows, 7)],
        "residual": lambda: [g.Add(y, windows)],
        "output": lambda: [y, windows],
        "source": lambda: [g.Add(g.Reshape(y, [-1, HEIGHT, WIDTH, CHANNELS]), x)],
    }
    check_at_changing_batches(g, *outputs[other]())


def test_moves_from_image_to_image_are_kept():
    g = Graph()
    x = g.input((4, 8, 4, CHANNELS))
    g.check(linear(g, g.Transpose(g.Reshape(x, [2, 2, 32, CHANNELS]), perm=[0, 2, 1, 3])))


@pytest.mark.parametrize("rows", [[3, 0, 0, 19], [-1, 2], []])
def test_a_gather_of_the_models_own(rows):
    g = Graph()
    g.check(linear(g, g.Gather(g.input((3, 20, CHANNELS)), np.array(rows, np.int64), axis=1)))


def every_tuple(*ranges):
    return np.stack(np.meshgrid(*ranges, indexing="ij"), -1).astype(np.int64)


@pytest.mark.parametrize(
    ("ranges", "left"),
    [
        ([range(2), range(1, 3), range(5), range(6)], "[0,1,0,2,1,1,1,2]"),
        ([[1], range(4), range(5), range(6)], ", [1]"),
        ([range(2), range(4), [4, 0], range(6)], "int64[2,4,2,3]"),
        ([range(2), range(4), range(5), range(5)], "int64[2,4,5,5,4]"),
        ([range(2), range(4), range(5), range(5, -1, -1)], "int64[2,4,5,6,4]"),
    ],
)
@pytest.mark.parametrize("op", ["none", "add", "GatherND"])
def test_tuples_that_count_through_an_axis_select_blocks(tmp_path, ranges, left, op):
    g = Graph()
    x, tuples = g.input((2, 4, 5, 6)), every_tuple(*ranges)
    y = g.GatherND(x, tuples) if op == "GatherND" else g.ScatterND(x, tuples, g.input(tuples.shape[:-1]), reduction=op)
    g.check(y)
    assert left in packed_graph(g, tmp_path, y)


@pytest.mark.parametrize("rows", [0, 3])
def test_a_listed_row_that_is_not_there_is_named(rows):
    g = Graph()
    x = g.Softmax(g.input((2, rows, CHANNELS), [2, "R", CHANNELS]))
    y = linear(g, g.Gather(x, np.array([3, 0]), axis=1))
    with pytest.raises(pith.Error, match="index 3 is out of range"):
        pith.InferenceSession(g.model(y)).run(None, g.feed)
