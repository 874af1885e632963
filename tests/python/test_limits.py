"""Models at and past the limits that docs/security.md states, and stopping a run."""

import resource
import signal
import subprocess
import threading

import numpy as np
import onnx
import pytest
from models import COMMAND, DIGITS, Graph, command
from onnx import helper

import pith


def endless_loop():
    g, body = Graph(), Graph(prefix="b")
    _, going, carried = body.input(np.int64(0)), body.input(np.array(True)), body.input((1,))
    step = body.graph(body.Identity(going), body.Neg(carried))
    return g.model(g.Loop(g.input(np.int64(3), name="rounds"), np.array(True), np.float32([1]), body=step))


def test_a_run_releases_the_gil_and_can_be_cancelled():
    session = pith.InferenceSession(endless_loop())
    threading.Timer(0.05, session.cancel).start()
    with pytest.raises(pith.CancelledError, match="cancelled"):
        session.run(None, {"rounds": 2**62})
    assert session.run(None, {"rounds": 3})[0] == -1


def test_a_timeout_and_a_memory_limit():
    with pytest.raises(pith.CancelledError, match="timeout"):
        pith.InferenceSession(endless_loop(), timeout=0.02).run(None, {"rounds": 2**62})
    g = Graph()
    session = pith.InferenceSession(g.model(g.ConstantOfShape(g.input(np.int64([1]), name="x"))), memory_limit=10**6)
    with pytest.raises(pith.Error, match="the limit is 1000000"):
        session.run(None, {"x": [10**6]})
    assert session.run(None, {"x": [10**5]})[0].shape == (10**5,)
    held = session.memory
    session.trim()
    assert session.memory < held - 4 * 10**5


def test_rank():
    g = Graph()
    g.check(g.Neg(g.input((1,) * 8)))
    with pytest.raises(pith.UnsupportedError, match=r"limit is 8|at most 8|more than 8"):
        pith.InferenceSession(g.model(g.Unsqueeze(g.inputs[0].name, [0])))


def nested_ifs(depth):
    g = Graph(prefix=f"g{depth}_")
    if depth == 0:
        return g, g.Neg("x")
    (inner, result), other = nested_ifs(depth - 1), Graph(prefix=f"e{depth}_")
    return g, g.If("c", then_branch=inner.graph(result), else_branch=other.graph(other.Abs("x")))


@pytest.mark.parametrize("depth", [19, 25])
def test_nesting(depth):
    g, y = nested_ifs(depth)
    g.input(np.float32([2]), name="x"), g.input(np.array(True), name="c")
    if depth > 20:
        with pytest.raises(pith.Error, match="20"):
            pith.InferenceSession(g.model(y))
    else:
        assert pith.InferenceSession(g.model(y)).run(None, g.feed)[0] == -2


def within_a_gigabyte():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def test_functions_that_multiply_are_refused(tmp_path):
    g = Graph()
    model = g.model(g.F0(g.input((1,)), domain="acme"))
    for level in range(40):
        op, domain = (f"F{level + 1}", "acme") if level < 39 else ("Neg", "")
        nodes = [helper.make_node(op, [a], [b], domain=domain) for a, b in ("xt", "ty")]
        model.functions.append(helper.make_function("acme", f"F{level}", ["x"], ["y"], nodes, model.opset_import))
    onnx.save(model, tmp_path / "m.onnx")
    assert "more than" in command("pack", tmp_path / "m.onnx", status=1, preexec_fn=within_a_gigabyte).stderr


def test_constants_that_double_are_left_to_run_time(tmp_path):
    g = Graph()
    x = g.constant(np.float32([1]))
    for _ in range(35):
        x = g.Concat(x, x, axis=0)
    path = g.save(tmp_path / "m.onnx", g.Add(g.ReduceSum(x), g.input((1,))))
    command("pack", path, preexec_fn=within_a_gigabyte)
    with pytest.raises(pith.Error, match="the limit is"):
        pith.InferenceSession(tmp_path / "m.pith", memory_limit=10**8).run(None, g.feed)


def test_a_pack_that_is_killed_leaves_the_old_file_or_the_new(tmp_path):
    g = Graph()
    path = g.save(tmp_path / "m.onnx", g.Add(g.input((1,)), np.ones(20_000_000, np.float32)))
    old = pith.pack(DIGITS / "digits.onnx", tmp_path / "m.pith").read_bytes()
    with subprocess.Popen([COMMAND, "pack", path]) as process:
        while process.poll() is None and not list(tmp_path.glob(".pith-*")):
            pass
        process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    if (tmp_path / "m.pith").read_bytes() != old:
        assert pith.InferenceSession(tmp_path / "m.pith").run(None, g.feed)[0].size == 20_000_000
