"""What the command shows, and that names from a model stay text in it."""

import contextlib
import json
import os
import pty
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from models import COMMAND, DIGITS, Graph, command

import pith

HOSTILE = '../../a"\\</text><script>&\x1b[2J\x9b\n*/ \uffff;'


@pytest.fixture
def hostile(tmp_path):
    """Its names also hold bytes that are not UTF-8."""
    g = Graph()
    g.Relu(g.input((2,), [HOSTILE + "####"], HOSTILE + "####"))
    g.nodes[0].name = g.nodes[0].output[0] = HOSTILE + "####y"
    model = g.model(HOSTILE + "####y")
    model.metadata_props.add(key=HOSTILE, value=HOSTILE + "####")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"####", b"\x9b\xff\xc0\xaf"))
    np.save(tmp_path / "x.npy", np.float32([1, 2]))
    return tmp_path / "m.onnx"


def test_names_stay_text_on_the_terminal(hostile):
    given = "-i", hostile.with_name("x.npy")
    results = [
        command("inspect", hostile),
        command("pack", hostile, "--print-graph"),
        command("run", hostile, *given),
        command("bench", hostile, *given, "--profile", "--seconds", 0),
        command("run", hostile, status=1),
        command("pack", hostile, "--shape", "y=1", status=1),
    ]
    for result in results:
        assert "<script>" in result.stdout + result.stderr
        assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", result.stdout + result.stderr)


def test_names_stay_text_in_files(hostile, tmp_path):
    assert json.loads(command("inspect", hostile, "--json").stdout)["inputs"][0]["name"].startswith(HOSTILE)
    command("run", hostile, "-i", tmp_path / "x.npy", "-o", tmp_path / "a/b/out")
    assert [path.parent.name for path in (tmp_path / "a").rglob("*.npy")] == ["out"]
    command("select", hostile, "-o", tmp_path / "ops.cc")
    assert "script" not in (tmp_path / "ops.cc").read_text()
    for name in ("g.svg", "g.dot"):
        command("inspect", hostile, "--graph", tmp_path / name)
    assert {node.tag.split("}")[1] for node in ElementTree.parse(tmp_path / "g.svg").iter()} == {
        "svg",
        "rect",
        "g",
        "path",
        "text",
    }
    labels = re.findall("label=<(.*)>];", (tmp_path / "g.dot").read_text())
    assert [[node.tag for node in ElementTree.fromstring(f"<a>{label}</a>")] for label in labels] == [["br", "br"]] * 3


def test_inspect_counts_arithmetic_and_memory_and_draws_each_edge(tmp_path):
    g = Graph()
    x = g.input((1, 20), ["N", 20])
    path = g.save(tmp_path / "m.onnx", g.Mul(g.MatMul(g.Tanh(g.MatMul(x, g.noise(20, 300))), g.noise(300, 20)), x))
    report = json.loads(command("inspect", path, "--json", "--graph", tmp_path / "g.dot").stdout)
    assert report["flops"] == 2 * 2 * 20 * 300
    assert report["memory"]["model_bytes"] > 2 * 20 * 300 * 4 > report["memory"]["session_bytes"] > 300 * 4
    edges = set(re.findall(r"n(\d) -> n(\d)", (tmp_path / "g.dot").read_text()))
    assert edges == {("0", "1"), ("1", "2"), ("2", "3"), ("0", "3"), ("3", "4")}


@pytest.mark.parametrize(
    ("arguments", "status", "meant"),
    [
        (["inspcet"], 2, "inspect"),
        (["pack", DIGITS / "digits.onnx", "--wieghts", "fp16"], 2, "--weights"),
        (["inspect", DIGITS / "digits.onnx", "--fit", "corp"], 2, "crop"),
        (["inspect", DIGITS / "digits.onnx", "--outputs", "score"], 1, "scores"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(arguments, status, meant):
    assert f'did you mean "{meant}"' in command(*arguments, status=status).stderr


def test_a_mistyped_input_gets_a_suggestion(tmp_path):
    g = Graph()
    path = g.save(tmp_path / "m.onnx", g.Relu(g.input((2,), name="pixels")))
    for flags in (["-i", "pixles=x.npy"], ["--shape", "Pixels=2"]):
        assert 'did you mean "pixels"' in command("run", path, *flags, status=1).stderr
    with pytest.raises(pith.Error, match='did you mean "pixels"'):
        pith.InferenceSession(path).run(None, {"pixel": [1, 2]})


@pytest.mark.parametrize("name", ["", "pack", "run", "verify", "inspect", "bench", "select"])
def test_every_help_has_an_example(name):
    assert f"Example:\n  pith {name}" in command(*name.split(), "--help").stdout


def test_a_long_pack_shows_progress_only_on_a_terminal(tmp_path):
    g = Graph()
    x = g.input((1,))
    for _ in range(100_000):
        x = g.Softmax(x)
    path = g.save(tmp_path / "m.onnx", x)
    assert re.fullmatch(r"Packed .*m\.pith: .* 100000 layers, in [\d.]+ s\n", command("pack", path).stderr)
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen([COMMAND, "pack", path], stderr=terminal), contextlib.suppress(OSError):
        os.close(terminal)
        while part := os.read(screen, 4096):
            shown += part
    os.close(screen)
    assert re.search(rb"\w+\.\.\. \d+%\r +\rPacked", shown)
