"""Bodies, sequences and recurrent layers, against ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest
from models import Graph, assert_close, reference

import pith


def check_with(model, *feeds):
    session, expected = pith.InferenceSession(model), reference(model)
    for feed in feeds:
        assert_close(session.run(None, feed), expected.run(None, feed))


def loop_body():
    body = Graph(prefix="b")
    return body, body.input(np.array(0)), body.input(np.array(True))


def test_a_loop_stops_on_its_condition_while_its_values_grow_and_swap():
    g = Graph()
    x, limit = g.input((3,), name="x"), g.input(np.array(0), name="limit")
    body, number, _ = loop_body()
    a, b = body.input((3,), ["A"]), body.input((3,), ["B"])
    double, keep = Graph(prefix="c"), Graph(prefix="d")
    part = body.If(
        body.Less(number, np.array(2)),
        then_branch=double.graph(double.Add(x, x)),
        else_branch=keep.graph(keep.Identity(x)),
    )
    results = body.graph(body.Less(number, limit), body.Identity(b), body.Concat(a, part, axis=0), body.ReduceSum(a))
    model = g.model(*g.Loop(np.array(50), np.array(True), x, x, body=results, outputs=3))
    check_with(model, *(g.feed | {"limit": np.array(n)} for n in (0, 40, 3)))


@pytest.mark.parametrize(("axis", "new_axis"), [(0, 0), (1, 0), (-1, 1)])
def test_a_list_that_a_loop_builds(axis, new_axis):
    g = Graph()
    x = g.input((4, 3, 2), ["N", 3, 2], "x")
    rows = g.SplitToSequence(x, keepdims=0)
    body, number, condition = loop_body()
    body.inputs.append(onnx.helper.make_tensor_sequence_value_info("list", onnx.TensorProto.FLOAT, None))
    results = body.graph(body.Identity(condition), body.SequenceInsert("list", body.Neg(body.SequenceAt(rows, number))))
    built = g.Loop(g.SequenceLength(rows), np.array(True), g.SequenceEmpty(), body=results)
    edited = g.SequenceErase(g.SequenceInsert(built, g.noise(3, 2), np.array(1)), np.array(0))
    model = g.model(g.ConcatFromSequence(edited, axis=axis, new_axis=new_axis), g.SequenceAt(built, np.array(-1)))
    check_with(model, *({"x": g.noise(n, 3, 2)} for n in (4, 1, 9)))
    with pytest.raises(pith.Error, match="outside the sequence"):
        pith.InferenceSession(model).run(None, {"x": g.noise(0, 3, 2)})


def test_an_optional_that_a_branch_decides():
    g, some, none, use, fallback = (Graph(prefix=prefix) for prefix in "tabcd")
    x, flag = g.input((2,)), g.input(np.array(True), name="flag")
    empty = none.Optional(type=onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2]))
    maybe = g.If(flag, then_branch=some.graph(some.Optional(x)), else_branch=none.graph(empty))
    result = g.If(
        g.OptionalHasElement(maybe),
        then_branch=use.graph(use.OptionalGetElement(maybe)),
        else_branch=fallback.graph(fallback.Neg(x)),
    )
    check_with(g.model(result), g.feed, g.feed | {"flag": np.array(False)})


def test_a_branch_that_cannot_fit_fails_only_if_it_is_taken():
    g, good, bad = (Graph(prefix=prefix) for prefix in "tab")
    x, flag = g.input((6,)), g.input(np.array(True), name="flag")
    session = pith.InferenceSession(
        g.model(g.If(flag, then_branch=good.graph(good.Neg(x)), else_branch=bad.graph(bad.Reshape(x, [4]))))
    )
    assert_close(session.run(None, g.feed), [-g.feed[x]])
    with pytest.raises(pith.Error, match=r"cannot view \[6\]"):
        session.run(None, g.feed | {"flag": np.array(False)})


def test_an_unsupported_node_in_a_body_is_listed_once():
    g, first, second = (Graph(prefix=prefix) for prefix in "tab")
    x = g.input((6,))
    result = g.If(
        g.input(np.array(True)), then_branch=first.graph(first.Mystery(x)), else_branch=second.graph(second.Neg(x))
    )
    with pytest.raises(pith.UnsupportedError, match=r"1 part .*\n.*Mystery"):
        pith.InferenceSession(g.model(g.Relu(result)))


def test_scan_along_other_axes_and_backwards():
    g, body = Graph(), Graph(prefix="b")
    total = body.Add(body.input((2,)), body.Mul(body.input((2,)), body.input((2,))))
    axes = {
        "scan_input_axes": [1, 0],
        "scan_input_directions": [1, 0],
        "scan_output_axes": [1],
        "scan_output_directions": [1],
    }
    g.check(
        *g.Scan(
            g.input((2,)),
            g.input((2, 5)),
            g.input((5, 2)),
            body=body.graph(total, body.Neg(total)),
            num_scan_inputs=2,
            outputs=2,
            **axes,
        )
    )


@pytest.mark.parametrize(
    ("op", "direction", "seed"),
    list(itertools.product(["RNN", "GRU", "LSTM"], ["forward", "reverse", "bidirectional"], range(8))),
)
def test_recurrent_layers(op, direction, seed):
    g = Graph(seed=seed)
    gates, ways = {"RNN": 1, "GRU": 3, "LSTM": 4}[op], 1 + (direction == "bidirectional")
    steps, batch, inputs, hidden = 5, int(g.rng.integers(1, 10)), 3, int(g.rng.integers(1, 20))
    attributes = {"direction": direction, "hidden_size": hidden} | {
        "GRU": {"linear_before_reset": seed % 2},
        "LSTM": {"input_forget": int(seed == 3)},
    }.get(op, {})
    if seed >= 6:
        functions = {
            "RNN": ["LeakyRelu"],
            "GRU": ["HardSigmoid", "Softsign"],
            "LSTM": ["HardSigmoid", "Softsign", "Relu"],
        }[op]
        attributes |= {
            "activations": functions * ways,
            "activation_alpha": [0.3] * ways,
            "activation_beta": [0.4] * ways,
            "clip": 0.9,
        }
    weights = [g.noise(ways, gates * hidden, size) / 3 for size in (inputs, hidden)]
    lengths = g.input(g.rng.integers(1, steps + 1, batch).astype(np.int32)) if seed % 4 >= 2 else None
    states = [g.input((ways, batch, hidden)) if seed else None for _ in range(1 + (op == "LSTM"))]
    peepholes = [g.noise(ways, 3 * hidden)] if op == "LSTM" and seed % 2 else []
    arguments = [
        g.input((steps, batch, inputs)),
        *(map(g.input, weights) if seed == 5 else weights),
        g.noise(ways, 2 * gates * hidden),
        lengths,
        *states,
        *peepholes,
    ]
    g.check(*getattr(g, op)(*arguments, outputs=1 + len(states), **attributes))


@pytest.mark.parametrize(("count", "condition"), list(itertools.product([None, 3, 50], [None, True])))
@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_loop_obeys_its_body_and_gives_it_the_shapes_that_it_declares(count, condition, shape):
    g, body = Graph(), Graph(prefix="b")
    number, going, total = body.input(np.zeros(shape, np.int64)), body.input(np.ones(shape, bool)), body.input((2,))
    row = body.Gather(g.input((9, 2)), number)
    results = body.graph(body.Less(number, np.array(5)), body.Neg(total), row, body.Identity(going))
    limits = (None if limit is None else np.full(shape, limit) for limit in (count, condition))
    g.check(*g.Loop(*limits, g.input((2,)), body=results, outputs=3))


@pytest.mark.parametrize("axis", [1, 2, -1, -2])
def test_scan_stacks_rows_of_unknown_rank_along_any_axis(axis):
    g, body = Graph(), Graph(prefix="b")
    row = body.Squeeze(body.input((2, 1, 3), [2, None, 3]))
    x = g.input((4, 2, 1, 3), [4, 2, None, 3])
    model = g.model(g.Scan(x, body=body.graph(row), num_scan_inputs=1, scan_output_axes=[axis]))
    assert_close(pith.InferenceSession(model).run(None, g.feed), [np.moveaxis(g.feed[x].squeeze(), 0, axis)])
