import numpy as np
import pytest
from models import Graph, assert_close, command, reference
from onnx import TensorProto, helper, numpy_helper

import pith

f32 = np.float32
MY = "com.example"


def operator(run, shape=None, name="Mine"):
    return [pith.Operator(MY, name, run, shape)]


@pytest.mark.parametrize("shape", [None, lambda x, **_: x], ids=["guessed", "told"])
def test_a_network_with_a_custom_layer_matches_the_same_in_onnx(shape, tmp_path):
    def network(middle):
        g = Graph()
        x = g.Conv(g.input((2, 3, 8, 8), ["N", 3, 8, 8]), g.noise(4, 3, 3, 3))
        return g, g.model(g.Softmax(g.Flatten(g.Transpose(g.Conv(middle(g, x), g.noise(5, 4, 1, 1))))))

    g, model = network(lambda g, x: g.Mine(x, alpha=0.25, domain=MY))
    mine = operator(lambda x, alpha: np.where(x < 0, f32(alpha) * x, x), shape)
    expected = reference(network(lambda g, x: g.LeakyRelu(x, alpha=0.25))[1]).run(None, g.feed)
    for source in (model, pith.pack(model, tmp_path / "model.pith", operators=mine)):
        assert_close(pith.InferenceSession(source, operators=mine).run(None, g.feed), expected)


def test_attributes_absent_inputs_and_sizes_that_depend_on_data():
    table = np.arange(6, dtype=np.int16).reshape(2, 3)
    attributes = {"i": -(2**40), "f": 0.5, "s": "é\0", "ints": [1], "floats": [1.5, 2], "strings": ["a", ""]}
    g = Graph()
    x = g.input(np.float16([1, -2, 3]))
    where, kept = g.Mine(x, None, f32(7), outputs=2, domain=MY, t=numpy_helper.from_array(table), **attributes)
    seen = {}

    def run(x, absent, constant, **given):
        seen.update(given, operands=(x.dtype, absent, constant))
        return np.flatnonzero(x > 0), x[x > 0]

    mine = operator(run, lambda x, *_, **__: [(np.int64, [-1]), (x.dtype, [None])])
    session = pith.InferenceSession(g.model(g.Add(where, np.int64(1)), g.Neg(kept)), operators=mine)
    assert_close(session.run(None, g.feed), [np.int64([1, 3]), np.float16([-1, -3])])
    assert_close(session.run(None, {x: np.float16([0, 0, 0])}), [np.int64([]), np.float16([])])
    assert np.array_equal(seen.pop("t"), table)
    assert seen == attributes | {"operands": (np.float16, None, 7)}


def test_it_runs_in_a_loop_and_is_never_folded():
    body = Graph(prefix="b")
    _, go, total = body.input(np.int64(0)), body.input(np.bool_(True)), body.input(f32(0))
    step = body.Add(total, body.Mine(f32(1), domain=MY))
    g = Graph()
    model = g.model(g.Loop(np.int64(3), None, g.input(f32(0)), body=body.graph(body.Identity(go), step)))
    counts = iter(range(100))
    session = pith.InferenceSession(model, operators=operator(lambda one: one * f32(next(counts))))
    assert [session.run(None, g.feed)[0] for _ in range(2)] == [0 + 1 + 2, 3 + 4 + 5]


def test_the_command_keeps_a_node_and_loading_names_what_is_missing(tmp_path):
    g = Graph()
    model = g.model(g.Neg(inner := g.Mine(g.input(f32([1.5, 2.5])), domain=MY)))
    model.graph.value_info.append(helper.make_tensor_value_info(inner, TensorProto.INT32, [2]))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert "--custom" in command("pack", tmp_path / "model.onnx", status=1).stderr
    command("pack", tmp_path / "model.onnx", "--custom", f"{MY}.Mine")
    for others in ([], operator(abs, name="Other")):
        with pytest.raises(pith.UnsupportedError, match=f'"Mine_0".*"{MY}.Mine"'):
            pith.InferenceSession(tmp_path / "model.pith", operators=others)
    session = pith.InferenceSession(tmp_path / "model.pith", operators=operator(lambda x: x.astype(np.int32)))
    assert_close(session.run(None, g.feed), [np.int32([-1, -2])])


@pytest.mark.parametrize(
    ("run", "shape", "message"),
    [
        (lambda x: 1 / 0, None, "ZeroDivisionError"),
        (lambda x: x.astype(float), None, "gave float64 for an output of float32"),
        (lambda x: [], None, "0 results for 1 outputs"),
        (lambda x: x[:1], None, r"shape \[1\], but the model was packed for \[2\]"),
        (lambda x: x[:1], lambda x: x, r"shape \[1\], but its shape function gave \[2\]"),
        (lambda x: x, lambda x: (np.int8, x.shape), "is int8, but the model was packed for float32"),
    ],
)
def test_an_operator_is_held_to_what_was_packed(run, shape, message, tmp_path):
    g = Graph()
    path = pith.pack(
        g.model(g.Mine(g.input((2,)), domain=MY)), tmp_path / "m.pith", operators=operator(abs, lambda x: x)
    )
    with pytest.raises(pith.Fail, match=f'node "Mine_0".*{message}'):
        pith.InferenceSession(path, operators=operator(run, shape)).run(None, g.feed)


def test_an_interrupt_gets_through_and_reentry_is_refused():
    g = Graph()
    steps = [lambda: (_ for _ in ()).throw(KeyboardInterrupt), lambda: session.run(None, g.feed), lambda: f32([1, 2])]
    session = pith.InferenceSession(
        g.model(g.Mine(g.input((2,)), domain=MY)), operators=operator(lambda _: steps.pop(0)())
    )
    with pytest.raises(KeyboardInterrupt):
        session.run(None, g.feed)
    with pytest.raises(pith.Fail, match="cannot use the session that is running it"):
        session.run(None, g.feed)
    assert session.run(None, g.feed)[0].tolist() == [1, 2]
