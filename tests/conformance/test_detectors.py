"""The dense half of a LiDAR detector: the pillar scatter, layers on a map that is mostly empty, and rotated boxes."""

import json

import numpy as np
import pytest
import shapely
from models import Graph, assert_close, command, reference
from shapely import affinity

import pith

f32 = np.float32
HEIGHT, WIDTH, CHANNELS = 90, 76, 16


def pillar_map(g, by_rows, cells):
    pillars = g.input((len(cells), CHANNELS), ["P", CHANNELS], "pillars")
    if by_rows:
        places = g.input(cells[:, None], ["P", 1], "cells")
        canvas = g.ScatterND(g.ConstantOfShape([HEIGHT * WIDTH, CHANNELS]), places, pillars)
        return g.Transpose(g.Reshape(canvas, [1, HEIGHT, WIDTH, CHANNELS]), perm=[0, 3, 1, 2])
    pairs = np.stack(np.broadcast_arrays(np.arange(CHANNELS)[:, None], cells), 2)
    canvas = g.ScatterND(
        np.zeros((CHANNELS, HEIGHT * WIDTH), f32), g.input(pairs, [CHANNELS, "P", 2], "cells"), g.Transpose(pillars)
    )
    return g.Reshape(g.Unsqueeze(canvas, [0]), [1, CHANNELS, HEIGHT, WIDTH])


def proposals(g, x):
    def conv(y, inputs, outputs, size=3, stride=1, **options):
        weights = g.noise(outputs, inputs, size, size) / f32(size * inputs**0.5)
        return g.Relu(
            g.Conv(y, weights, g.noise(outputs) / 3, strides=[stride] * 2, **{"pads": [size // 2] * 4} | options)
        )

    fine = conv(conv(x, CHANNELS, 32), 32, 32, dilations=[2, 1], pads=[2, 1, 2, 1])
    coarse = conv(conv(fine, 32, 48, stride=2), 48, 48)
    grown = g.Tanh(g.ConvTranspose(coarse, g.noise(48, 16, 2, 2) / 7, g.noise(16), strides=[2, 2]))
    return conv(g.Concat(fine, grown, axis=1), 48, 7, 1), conv(coarse, 48, 3, 5, pads=[0, 3, 1, 2])


def clustered(g, count):
    rows, columns = g.rng.integers(0, 12, (2, count)) + np.array([[70], [0]])
    return np.unique(rows * WIDTH + columns)


@pytest.mark.parametrize("options", [{}, {"threads": 2, "isa_limit": "avx2"}, {"activation_bytes": 2_000_000}])
@pytest.mark.parametrize("occupied", ["none", "a corner", "all over"])
@pytest.mark.parametrize("by_rows", [False, True])
@pytest.mark.filterwarnings("ignore:activation_bytes")
def test_layers_on_a_mostly_empty_map(by_rows, occupied, options):
    g = Graph()
    cells = {
        "none": np.int64([]),
        "a corner": clustered(g, 60),
        "all over": g.rng.permutation(HEIGHT * WIDTH)[:900] - 900,
    }[occupied]
    model = g.model(*proposals(g, pillar_map(g, by_rows, cells)))
    assert_close(pith.InferenceSession(model, **options).run(None, g.feed), reference(model).run(None, g.feed), 2e-5)


def test_large_maps_run_in_strips_that_the_thread_count_does_not_change():
    g, side = Graph(), 400
    cells = np.unique(g.rng.integers(0, side * side // 2, 6000))
    canvas = g.ScatterND(g.ConstantOfShape([side * side, 8]), g.input(cells[:, None]), g.input((len(cells), 8)))
    y = g.Transpose(g.Reshape(canvas, [1, side, side, 8]), perm=[0, 3, 1, 2])
    for inputs, outputs in ((8, 64), (64, 64), (64, 64), (64, 2)):
        y = g.Relu(g.Conv(y, g.noise(outputs, inputs, 3, 3) / f32(inputs), g.noise(outputs) + 1, pads=[1] * 4))
    sessions = [pith.InferenceSession(g.model(y), threads=threads) for threads in (1, 2)]
    one, two = (session.run(None, g.feed) for session in sessions)
    assert_close(one, reference(g.model(y)).run(None, g.feed), 2e-5)
    assert (one[0] == two[0]).all()
    assert sessions[0].activation_bytes < 2 * side * side * 64 * 4


def test_the_background_is_filled_in_rather_than_computed():
    g = Graph()
    y = g.Conv(
        g.Add(pillar_map(g, True, clustered(g, 60)), g.noise(CHANNELS, 1, 1)), g.noise(32, CHANNELS, 3, 3), g.noise(32)
    )
    (result,) = pith.InferenceSession(g.model(y)).run(None, g.feed)
    assert (result[..., :64, :] == result[..., :1, :1]).all()  # Winograd would round each place in a tile its own way.
    assert_close([result], reference(g.model(y)).run(None, g.feed), 2e-5)


@pytest.mark.parametrize("by_rows", [False, True])
def test_the_canvas_is_neither_stored_nor_transposed(tmp_path, by_rows):
    g = Graph()
    y = g.Conv(pillar_map(g, by_rows, clustered(g, 9)), g.noise(1, CHANNELS, 3, 3))
    path = pith.pack(g.model(y), tmp_path / "m.pith")
    ops = [layer["op"] for layer in json.loads(command("inspect", path, "--json").stdout)["layers"]]
    assert ops[ops.index("Locate") :][:3] == ["Locate", "Place", "Conv"]
    assert path.stat().st_size < 8000
    g.feed["cells"].flat[-1] = HEIGHT * WIDTH
    with pytest.raises(pith.Error, match=f"index {HEIGHT * WIDTH} is out of range"):
        pith.InferenceSession(path).run(None, g.feed)


def test_no_other_canvas_of_zeros_is_stored(tmp_path):
    g = Graph()
    y = g.ScatterElements(np.zeros((300, 400), f32), g.input(np.int64([[3, 299]])), g.input((1, 2)), reduction="add")
    assert pith.pack(g.model(y), tmp_path / "m.pith").stat().st_size < 2000
    g.check(y)


def kept_by_shapely(boxes, scores, most, overlap, least):
    shapes = [
        affinity.translate(
            affinity.rotate(shapely.box(-long / 2, -wide / 2, long / 2, wide / 2), turn, (0, 0), True), x, y
        )
        for x, y, long, wide, turn in boxes.astype(float)
    ]
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        shared = [shapes[i].intersection(shapes[j]).area for j in kept]
        ratios = [area / (shapes[i].area + shapes[j].area - area) for area, j in zip(shared, kept, strict=True) if area]
        if scores[i] > least and len(kept) < most and max(ratios, default=0) <= overlap:
            kept.append(i)
    return kept


@pytest.mark.parametrize(("overlap", "most"), [(0.01, 500), (0.2, 500), (0.55, 500), (0.3, 7)])
def test_rotated_suppression_against_a_polygon_library(overlap, most):
    g = Graph()
    boxes = f32(g.rng.random((2, 90, 5)) * [9, 9, 5, 3, 14] + [60, -40, 0.2, 0.2, -7])
    boxes[0, 60:] = boxes[0, :30]  # The same, and the same turned by a right angle or by half a turn.
    boxes[0, 70:, 4] += f32(np.pi / 2) * g.rng.integers(1, 3, 20)
    boxes[1, :5, 2] = 0
    scores = g.rng.random((2, 2, 90), f32)
    rows = g.RotatedNonMaxSuppression(
        g.input(boxes), g.input(scores), [most], f32([overlap]), f32([0.1]), domain="pith"
    )
    expected = [
        [image, kind, i]
        for image in range(2)
        for kind in range(2)
        for i in kept_by_shapely(boxes[image], scores[image, kind], most, overlap, 0.1)
    ]
    assert pith.InferenceSession(g.model(rows)).run(None, g.feed)[0].tolist() == expected
