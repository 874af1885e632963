"""Element-wise ops that run as one, and other rewrites of the work between the layers."""

import json

import numpy as np
import pytest
from models import Graph, assert_close, command, reference

import pith

f32 = np.float32


def ops_of(g, tmp_path, *outputs):
    """Checks the model, and gives the ops that it is packed to."""
    g.check(*outputs, threads=2)
    report = json.loads(command("inspect", g.save(tmp_path / "m.onnx", *outputs), "--json").stdout)
    return [layer["op"] for layer in report["layers"]]


def snake(g, x, alpha):
    return g.Add(x, g.Mul(1 / alpha, g.Pow(g.Sin(g.Mul(alpha, x)), f32(2))))


@pytest.mark.parametrize("declared", [None, ["N", 6, "T"]])
@pytest.mark.parametrize("length", [0, 1, 7, 3000])
def test_a_run_is_one_op(tmp_path, declared, length):
    g = Graph()
    x = snake(g, g.input((2, 6, length), declared), g.rng.uniform(1, 2, (6, 1)).astype(f32))
    y = g.Where(g.Less(x, f32(0)), g.Mish(x), g.Mul(x, g.Cast(g.input(g.noise(2, 6, length) > 0, declared), to=1)))
    assert ops_of(g, tmp_path, y) == ["Elementwise"]


def test_a_run_leaves_out_what_is_smaller_or_read_elsewhere(tmp_path):
    g = Graph()
    shared = g.Exp(g.input((5, 9)))
    y = g.Tanh(g.Mul(shared, g.Cos(g.input((9,)))))
    assert ops_of(g, tmp_path, y, shared) == ["Unary", "Unary", "Elementwise"]


def test_a_long_run_is_cut(tmp_path):
    g = Graph()
    y = g.input((3, 50))
    for _ in range(30):
        y = g.Sin(g.Add(y, g.noise(50)))
    assert ops_of(g, tmp_path, y) == ["Elementwise"] * 5


def test_a_run_keeps_the_denormals_that_it_magnifies(tmp_path):
    g = Graph()
    x = g.input(np.linspace(-88, -90, 40, dtype=f32))
    y = g.Log(g.Exp(x))
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), [g.feed[x]])
    assert b"Elementwise" in pith.pack(g.model(y), tmp_path / "m.pith").read_bytes()


def test_a_run_names_shapes_that_do_not_broadcast():
    g = Graph()
    y = g.Relu(g.Add(g.input((3,), ["A"]), g.input((4,), ["B"])))
    with pytest.raises(pith.Error, match=r"cannot broadcast \[3\] with \[4\]"):
        pith.InferenceSession(g.model(y)).run(None, g.feed)


@pytest.mark.parametrize("seed", range(40))
def test_random_runs(seed):
    g = Graph(seed=seed)
    shape = g.rng.choice([1, 2, 3, 17, 40], g.rng.integers(0, 4))
    values = [g.input(g.noise(*np.where(g.rng.random(len(shape)) < 0.7, shape, 1))) for _ in range(4)]
    for _ in range(g.rng.integers(2, 40)):
        a, b, c = (values[-min(g.rng.geometric(0.4), len(values))] for _ in range(3))
        op = g.rng.choice(["Add", "Sub", "Max", "Mul", "Tanh", "Cos", "Neg", "Where"])
        if op == "Where":
            values.append(g.Where(g.Greater(values[0], values[1]), b, c))
        else:
            values.append(
                getattr(g, op)(*{"Add": (a, b), "Sub": (a, b), "Max": (a, b), "Mul": (a, f32(0.5))}.get(op, (a,)))
            )
    model = g.model(values[-1], g.Abs(values[len(values) // 2]))
    assert_close(pith.InferenceSession(model).run(None, g.feed), reference(model).run(None, g.feed), 2e-5)


@pytest.mark.parametrize(("axes", "passes"), [([1], 2), ([0, 1], 2), ([0, 2], 3)])
def test_a_variance_needs_no_tensor_of_squares(tmp_path, axes, passes):
    g = Graph()
    x = g.input(g.noise(5, 200, 3) + 10)
    ops = ops_of(g, tmp_path, g.ReduceSumSquare(g.Sub(x, g.ReduceMean(x, axes)), axes, keepdims=0))
    assert len(ops) == passes


def test_normalization_over_time_needs_no_transposes(tmp_path):
    g = Graph()
    x = g.input((2, 8, 300), [2, 8, "T"])
    for _ in range(3):
        x = g.Conv(x, g.noise(8, 8, 3) / 5, pads=[1, 1])
        centered = g.Sub(x, g.ReduceMean(x, [2]))
        x = g.Div(centered, g.Sqrt(g.Add(g.ReduceMean(g.Mul(centered, centered), [2]), f32(1e-5))))
        x = snake(g, x, g.rng.uniform(1, 2, (8, 1)).astype(f32))
    ops = ops_of(g, tmp_path, x)
    assert (ops.count("Transpose"), ops.count("Normalize")) == (2, 0)


@pytest.mark.parametrize(
    ("outputs", "kernel", "window", "op"),
    [
        (1, 20, {"strides": [5]}, "Conv"),
        (3, 8, {"strides": [4], "pads": [2, 3], "output_padding": [1]}, "Conv"),
        (2, 4, {"strides": [4], "pads": [1, 0]}, "Conv"),
        (2, 7, {"strides": [4]}, "ConvTranspose"),
        (2, 8, {"strides": [4], "output_padding": [1]}, "ConvTranspose"),
    ],
)
def test_overlap_add_is_one_convolution(tmp_path, outputs, kernel, window, op):
    g = Graph()
    y = g.ConvTranspose(g.input((2, 6, 9), ["N", 6, "T"]), g.noise(6, outputs, kernel), g.noise(outputs), **window)
    assert [name for name in ops_of(g, tmp_path, g.Relu(y)) if "Conv" in name] == [op]


def test_small_groups_have_their_own_kernel(tmp_path):
    g = Graph()
    y = g.Conv(g.input((1, 20, 9, 11)), g.noise(20, 4, 3, 3), g.noise(20), group=5, pads=[1] * 4)
    g.check(y)
    assert '"small groups"' in command("inspect", g.save(tmp_path / "m.onnx", y), "--json").stdout


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(70, 3, 1), (2, 100, 1), (2, 9, 21)])
def test_ties_along_an_axis(dtype, shape):
    g = Graph()
    x = g.input(g.rng.integers(-3, 4, shape).astype(dtype))
    found = [op(x, axis=1, select_last_index=last) for op in (g.ArgMax, g.ArgMin) for last in (0, 1)]
    ranked = [y for largest in (0, 1) for y in g.TopK(x, [2], axis=1, largest=largest, outputs=2)]
    sums = [g.CumSum(x, np.int64(1), exclusive=e, reverse=r) for e in (0, 1) for r in (0, 1)]
    g.check(*found, *ranked, *sums, g.NonZero(g.Greater(x, dtype(1))))


def test_logic_needs_no_casts(tmp_path):
    g = Graph()
    a, b = g.input(g.noise(3, 2500) > 0), g.input(g.noise(3, 1) > 0)
    assert ops_of(g, tmp_path, g.Xor(g.Or(g.Not(a), b), g.And(b, a))) == ["Binary"] * 4


@pytest.mark.parametrize("op", ["Sub", "Div", "Less"])
def test_integers_broadcast_along_long_rows(op):
    g = Graph()
    rows, column = g.input(g.rng.integers(1, 99, (3, 700))), g.input(g.rng.integers(1, 99, (3, 1)))
    g.check(getattr(g, op)(rows, column), getattr(g, op)(column, rows))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("channels", "size"), [(1, 3), (37, 3), (2, 19)])
def test_pooling_few_channels_or_many_rows(op, channels, size):
    g = Graph()
    g.check(getattr(g, op)(g.input((2, channels, 30, 45)), kernel_shape=[size, size], pads=[1, 2, 2, 1]))
