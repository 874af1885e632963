"""Pith as a guest in a process: forks, Ctrl-C, and a file that changes under it."""

import _thread
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from models import COMMAND, DIGITS, Graph, command, reference
from test_limits import endless_loop

import pith

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def succeeds_in_a_child(work):
    child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(20)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def threads_in_process():
    return len(list(Path("/proc/self/task").iterdir()))


def test_a_session_with_threads_runs_in_a_forked_child_and_its_child():
    g = Graph()
    model = g.model(g.Conv(g.input((1, 16, 64, 64)), g.noise(32, 16, 1, 1)))
    expected = reference(model).run(None, g.feed)[0]
    sessions = [pith.InferenceSession(model, threads=2) for _ in range(2)]

    def run():
        np.testing.assert_allclose(sessions[0].run(None, g.feed)[0], expected, atol=1e-4)

    def in_the_child():
        del sessions[1]  # It has never run here.
        run()
        assert threads_in_process() == min(2, len(os.sched_getaffinity(0)))
        assert succeeds_in_a_child(run)
        sessions.clear()

    assert succeeds_in_a_child(in_the_child)
    run()
    assert succeeds_in_a_child(in_the_child)
    run()


def assert_refused(session, reason):
    with pytest.raises(pith.Error, match=reason):
        session.run(None, {"rounds": 2**62})


def test_a_session_that_another_thread_is_running_is_refused_in_the_child():
    session = pith.InferenceSession(endless_loop())
    thread = threading.Thread(target=assert_refused, args=(session, "cancelled"))
    thread.start()
    time.sleep(0.2)
    try:
        assert succeeds_in_a_child(lambda: assert_refused(session, "forked"))
    finally:
        session.cancel()
        thread.join()


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


def seconds_to_hear(interrupt, work):
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, interrupt).start()
        work()
    return time.monotonic() - start - 0.1


@pytest.mark.parametrize("interrupt", [ctrl_c, _thread.interrupt_main])
def test_ctrl_c_ends_a_run_and_the_session_goes_on(interrupt):
    session = pith.InferenceSession(endless_loop(), timeout=20)
    for _ in range(2):
        assert seconds_to_hear(interrupt, lambda: session.run(None, {"rounds": 2**62})) < 1
        assert session.run(None, {"rounds": 3})[0] == -1
    assert seconds_to_hear(interrupt, lambda: session.prepare({"rounds": 2**62})) < 1


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_is_heard_inside_one_heavy_layer(threads):
    g = Graph()
    x = g.input(np.ones((1, 64, 700, 700), np.float32), [1, 64, "h", "w"], "x")
    session = pith.InferenceSession(g.model(g.Conv(x, np.ones((64, 64, 41, 41), np.float32))), threads, timeout=20)
    assert seconds_to_hear(ctrl_c, lambda: session.run(None, g.feed)) < 2
    assert (session.run(None, {"x": g.feed["x"][..., :41, :41]})[0] == 64 * 41 * 41).all()


def test_a_handler_that_does_not_raise_lets_the_run_go_on():
    session = pith.InferenceSession(endless_loop(), timeout=1)
    refusals = []
    signal.signal(signal.SIGINT, lambda *_: refusals.append(assert_refused(session, "a signal handler cannot")))
    threading.Timer(0.1, ctrl_c).start()
    with pytest.raises(pith.CancelledError, match="timeout"):
        session.run(None, {"rounds": 2**62})
    assert len(refusals) == 1


def slow_to_pack(path):
    """Each product is of constants, so the converter works it out."""
    g = Graph()
    x = matrix = g.constant(np.eye(1024, dtype=np.float32))
    for _ in range(120):
        x = g.MatMul(x, matrix)
    return g.save(path, g.Add(g.input((1,)), x))


def test_ctrl_c_ends_a_pack_and_its_work(tmp_path):
    model = slow_to_pack(tmp_path / "m.onnx")
    (tmp_path / "m.pith").write_bytes(b"old")
    assert seconds_to_hear(ctrl_c, lambda: pith.pack(model)) < 0.5
    for thread in threading.enumerate():
        if thread.name == "pith":
            thread.join(1)
            assert not thread.is_alive()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "m.pith"]
    assert (tmp_path / "m.pith").read_bytes() == b"old"


@pytest.mark.parametrize(
    ("program", "number"),
    [
        ([COMMAND, "pack"], signal.SIGINT),
        ([COMMAND, "pack"], signal.SIGTERM),
        ([sys.executable, "-c", "import pith, sys; pith.pack(sys.argv[1])"], signal.SIGINT),
    ],
)
def test_an_interrupted_write_leaves_no_partial_file(tmp_path, program, number):
    g = Graph()
    model = g.save(tmp_path / "m.onnx", g.Add(g.input((1,)), np.ones(25_000_000, np.float32)))
    with subprocess.Popen([*program, model], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob(".pith-*")):
            pass
        process.send_signal(number)
    assert process.returncode in (0, -number)
    assert {path.name for path in tmp_path.iterdir()} <= {"m.onnx", "m.pith"}


def test_a_model_that_was_read_survives_its_file(tmp_path):
    g = Graph()
    table = g.noise(5000, 16)
    path = pith.pack(g.model(g.Gather(table, g.input(np.int64([4999, 7])))), tmp_path / "m.pith")
    session = pith.InferenceSession(path, mmap=False)
    assert session.memory > table.nbytes > pith.InferenceSession(path).memory
    with pytest.raises(pith.Error, match="the limit is 100000"):
        pith.InferenceSession(path, mmap=False, memory_limit=100_000)
    path.write_bytes(b"")
    assert np.array_equal(session.run(None, g.feed)[0], table[[4999, 7]])
    for bad, reason in ((path, "empty"), (tmp_path, "folder"), (tmp_path / "none", "cannot open")):
        with pytest.raises(pith.Error, match=reason):
            pith.InferenceSession(bad, mmap=False)


def test_the_command_reads_a_model_if_asked(tmp_path):
    path = pith.pack(DIGITS / "digits.onnx", tmp_path / "m.pith", labels=DIGITS / "labels.txt", fit="crop")
    assert (
        "seven"
        in command(
            "run", DIGITS / "digits.onnx", "--no-mmap", "--labels", DIGITS / "labels.txt", "-i", DIGITS / "digit.png"
        ).stdout
    )
    os.mkfifo(tmp_path / "pipe.png")
    arguments = [COMMAND, "run", path, "--no-mmap", "--top", "1", "-i", tmp_path / "pipe.png"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        with (tmp_path / "pipe.png").open("wb") as pipe, (DIGITS / "digit.png").open("rb") as picture:
            path.write_bytes(b"")  # The command opens its inputs after its model.
            shutil.copyfileobj(picture, pipe)
        assert "seven" in process.stdout.read()
