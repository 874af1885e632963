"""The cache of packed weights. Whatever is wrong with it costs only the time to pack again."""

import resource
import signal
import subprocess

import numpy as np
import pytest
from models import COMMAND, Graph, assert_close, command, reference

import pith


class Case:
    """Dense, Winograd, depthwise, pruned and integer layers."""

    def __init__(self, folder, seed=0):
        g = Graph(seed=seed)
        y = g.Conv(g.input((1, 32, 24, 24)), g.noise(32, 32, 3, 3) / 17, pads=[1] * 4)
        y = g.Conv(g.Conv(y, g.noise(32, 1, 3, 3), group=32), g.noise(64, 32, 1, 1))
        y = g.Conv(y, g.noise(64, 64, 1, 1) * (g.rng.random((64, 64, 1, 1)) < 0.05))
        sums = g.MatMulInteger(
            g.input(g.rng.integers(0, 99, (3, 40), np.uint8)), g.rng.integers(-99, 99, (40, 24), np.int8)
        )
        model = g.model(y, sums)
        self.feed, self.expected = g.feed, reference(model).run(None, g.feed)
        self.path = pith.pack(model, folder / f"{seed}.pith", sparse="on")
        self.cache = folder / "cache"

    def check(self, cache=None, **options):
        session = pith.InferenceSession(self.path, cache=cache or self.cache, **options)
        assert_close(session.run(None, self.feed), self.expected, 2e-5)


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path)


@pytest.mark.parametrize("mmap", [True, False])
def test_a_second_start_takes_the_weights_from_the_file(case, mmap):
    case.check(mmap=mmap)
    written = case.cache.stat()
    case.check(mmap=mmap)
    assert (case.cache.stat().st_ino, case.cache.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)


def test_a_mapped_cache_takes_no_memory(tmp_path):
    g = Graph()
    path = pith.pack(g.model(g.MatMul(g.input((1, 1000)), g.noise(1000, 1000))), tmp_path / "m.pith")
    with pytest.raises(pith.Error, match="memory"):
        pith.InferenceSession(path, memory_limit=1_000_000)
    pith.InferenceSession(path, cache=tmp_path / "cache")
    pith.InferenceSession(path, cache=tmp_path / "cache", memory_limit=1_000_000).run(None, g.feed)


def test_a_cut_or_damaged_cache_is_written_again(case):
    case.check()
    whole = case.cache.read_bytes()
    rng = np.random.default_rng(0)
    broken = [whole[:length] for length in (0, 7, 40, len(whole) // 2, len(whole) - 1)] + [whole + b"x"]
    for place in [*range(0, 120, 7), *rng.integers(0, len(whole), 30)]:
        broken.append(whole[:place] + bytes([whole[place] ^ 0x40]) + whole[place + 1 :])
    for contents in broken:
        case.cache.write_bytes(contents)
        case.check()
        assert case.cache.stat().st_size == len(whole)


def test_a_cache_for_another_model_or_cpu_is_replaced(case, tmp_path):
    contents = set()
    for start in (case.check, Case(tmp_path, seed=1).check, lambda: case.check(isa_limit="baseline"), case.check):
        start()
        contents.add(case.cache.read_bytes())
    assert len(contents) == 3


def test_replacing_a_cache_leaves_open_models_whole(case, tmp_path):
    case.check()
    session = pith.InferenceSession(case.path, cache=case.cache)
    Case(tmp_path, seed=1).check()
    assert_close(session.run(None, case.feed), case.expected, 2e-5)


def test_a_path_that_cannot_or_must_not_be_written(case, tmp_path):
    model = case.path.read_bytes()
    for path in (tmp_path / "no such folder" / "cache", tmp_path, case.path):
        case.check(path)
    assert case.path.read_bytes() == model
    assert list(tmp_path.iterdir()) == [case.path]


def test_a_full_disk_leaves_no_file(case, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command("bench", case.path, "--seconds", 0, "--cache", case.cache, preexec_fn=limit_file_size)
    assert list(tmp_path.iterdir()) == [case.path]


def test_processes_may_race_for_it(case, tmp_path):
    arguments = [COMMAND, "bench", case.path, "--seconds", "0", "--cache", case.cache]
    racers = [subprocess.Popen(arguments, stdout=subprocess.DEVNULL) for _ in range(6)]
    assert [racer.wait(60) for racer in racers] == [0] * 6
    assert set(tmp_path.iterdir()) == {case.path, case.cache}
    written = case.cache.stat().st_ino
    case.check()
    assert case.cache.stat().st_ino == written
