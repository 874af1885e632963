"""Inputs that are typed or made up, and what inspect, bench and verify say of a model."""

import json
import re

import numpy as np
import onnx
import pytest
from models import DIGITS, Graph, command, reference
from PIL import Image
from test_compare import verify

import pith


@pytest.fixture
def encoder(tmp_path):
    g = Graph()
    ids, mask = (g.input(np.zeros((1, 2), np.int64), ["batch", "length"], name) for name in ("ids", "mask"))
    hidden = g.MatMul(g.Gather(g.noise(9, 16), g.Mul(ids, mask)), g.noise(16, 32))
    return pith.pack(g.save(tmp_path / "encoder.onnx", g.Sin(g.Softmax(hidden))))


def given(model, folder, *words):
    files = json.loads(command("inputs", model, *words, "-o", folder / "given", "--json").stdout)
    return {name: np.load(folder / "given" / file).tolist() for name, file in files.items()}


def test_dim_sizes_what_is_made_up(encoder, tmp_path):
    assert "[2,7,32]" in command("run", encoder, "--dim", "length=7", "--dim", "batch=2").stdout
    assert given(encoder, tmp_path, "-i", "ids=4,5,6", "--dim", "batch=1") == {"ids": [[4, 5, 6]], "mask": [[1, 1, 1]]}
    assert given(encoder, tmp_path, "--dim", "ids=1,2", "--dim", "mask=1,1") == {"ids": [[0, 0]], "mask": [[1]]}
    assert "--dim batch=SIZE --dim length=SIZE" in command("bench", encoder, "--seconds", 0).stderr
    assert 'did you mean "length"' in command("bench", encoder, "--dim", "lenght=7", status=1).stderr
    for wrong in ("length", "length=-1", "length=1.5", "length=1,2"):
        command("bench", encoder, "--dim", wrong, status=2)
    assert verify(encoder, "--dim", "length=5").returncode == 0


def test_several_files_follow_one_flag(encoder, tmp_path):
    arrays = {"ids": [[3, 4]], "mask": [[1, 0]]}
    files = [tmp_path / f"{name}.npy" for name in arrays]
    for file, values in zip(files, arrays.values(), strict=True):
        np.save(file, values)
    np.savez_compressed(tmp_path / "both.npz", **arrays)
    assert given(encoder, tmp_path, "-i", *files) == given(encoder, tmp_path, "-i", tmp_path / "both.npz") == arrays
    expected = command("run", encoder, "-i", files[0], "-i", files[1]).stdout
    assert command("run", "-i", *files, encoder).stdout == expected
    assert command("run", "-i", files[0], encoder, "-i", files[1], "--threads", 1).stdout == expected
    assert verify("-i", *files, encoder.with_suffix(".onnx")).returncode == 0


@pytest.mark.parametrize(
    ("dtype", "shape", "typed", "expected"),
    [
        (np.int64, [], "16000", 16000),
        (np.int64, [1], "9007199254740993", [9007199254740993]),
        (np.bool_, [1], "true", [True]),
        (np.float32, [3], "-.5,1e3, 2", [-0.5, 1000, 2]),
        (np.float32, [2, 2], "0", [[0, 0], [0, 0]]),
        (np.int32, [2, 1], "1,2", [[1], [2]]),
        (np.int32, ["a", "b"], "[[1,2],[3,4]]", [[1, 2], [3, 4]]),
        (np.int32, [1, "b"], "[]", [[]]),
        (np.int32, [2], "1.5,2", "cannot hold the 1.5"),
        (np.int32, [2], "1,2,3", "takes [2]"),
        (np.int32, ["a", "b"], "[[1,2],[3]]", "cannot open"),
    ],
)
def test_typed_values(tmp_path, dtype, shape, typed, expected):
    g = Graph()
    model = g.save(tmp_path / "m.onnx", g.Identity(g.input(np.zeros((), dtype), shape, "x")))
    if isinstance(expected, str):
        assert expected in command("run", model, "-i", f"x={typed}", status=1).stderr
    else:
        assert given(model, tmp_path, "-i", f"x={typed}") == {"x": expected}


@pytest.fixture
def branching(tmp_path):
    g, taken, other = Graph(), Graph(prefix="a"), Graph(prefix="b")
    x = g.input((64, 64), name="x")
    branches = {
        "else_branch": taken.graph(taken.Sin(taken.Softmax(taken.MatMul(x, g.noise(64, 64))))),
        "then_branch": other.graph(other.Cos(x)),
    }
    return g.save(tmp_path / "m.onnx", g.If(g.input(np.array(False)), **branches))


def test_the_tools_see_inside_an_if(branching, tmp_path):
    assert "5 layers" in command("pack", branching).stderr
    report = json.loads(command("inspect", branching, "--json").stdout)
    assert [[layer["onnx_op"] for layer in body] for body in report["layers"][0]["bodies"]] == [
        ["Cos"],
        ["MatMul", "Softmax", "Sin"],
    ]
    assert report["flops"] == 2 * 64**3
    assert re.search(r"0\.else\.2 +Sin", command("inspect", branching).stdout)

    report = json.loads(command("bench", branching, "--profile", "--json", "--seconds", 0).stdout)
    (choice,) = report["profile"]
    unused, used = choice["bodies"]
    assert unused[0]["mean_ms"] == 0 < min(layer["mean_ms"] for layer in used)
    assert choice["mean_ms"] == pytest.approx(choice["own_ms"] + sum(layer["mean_ms"] for layer in used))
    assert used[0]["gflops"] * used[0]["own_ms"] * 1e6 == pytest.approx(2 * 64**3)
    assert {op["onnx_op"] for op in report["ops"]} == {"If", "MatMul", "Softmax", "Sin"}
    assert report["peak_gflops"] > 0


def test_the_profile_counts_arithmetic_at_the_sizes_that_ran(encoder):
    words = "bench", encoder, "--profile", "--seconds", 0, "--dim", "length=50"
    (product,) = [op for op in json.loads(command(*words, "--json").stdout)["ops"] if op["onnx_op"] == "MatMul"]
    assert product["gflops"] * product["own_ms"] * 1e6 == pytest.approx(2 * 50 * 16 * 32)
    assert re.match(r"Slowest layers\n.* Sin .*Total for each op\n.*peak is \d+ GFLOP/s", command(*words).stdout, re.S)


def test_each_layer_of_a_chain_has_its_own_turns(tmp_path):
    g = Graph()
    x = g.input((1, 8, 512, 512))
    for _ in range(3):
        x = g.Conv(x, g.noise(8, 8, 1, 1))
    words = "--profile", "--json", "--seconds", 0, "--trace", tmp_path / "trace.json"
    report = json.loads(command("bench", g.save(tmp_path / "m.onnx", x), *words).stdout)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    layers = [layer for layer in report["profile"] if layer["op"] == "Conv"]
    whole = max(
        (event for event in events if event["name"] == layers[-1]["name"] and event["cat"] == "Conv"),
        key=lambda event: event["dur"],
    )
    inside = [event["name"] for event in events if whole["ts"] < event["ts"] < whole["ts"] + whole["dur"]]
    assert all(inside.count(layer["name"]) > 10 for layer in layers)
    assert all(layer["gflops"] * layer["own_ms"] * 1e6 == pytest.approx(2 * 64 * 512**2) for layer in layers)
    assert {event["ph"] for event in events} == {"X"}


def test_inspect_fits_a_screen_unless_asked_for_all(tmp_path):
    g = Graph()
    model = g.model(*(g.Softmax(g.MatMul(g.input((2, 4)), g.noise(4, 4))) for _ in range(40)))
    model.metadata_props.add(key="characters", value="é" * 5000)
    packed = pith.pack(model, tmp_path / "m.pith")
    lines = command("inspect", packed).stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 120
    assert any(re.match(r" +40 +MatMul", line) for line in lines)
    assert command("inspect", packed, "--all").stdout.count("Softmax_") == 40


def test_a_photo_whose_sizes_do_not_divide_gets_advice(tmp_path):
    g = Graph()
    x = g.input((1, 3, 8, 8), [1, 3, "h", "w"])
    halved = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    model = g.save(tmp_path / "m.onnx", g.Add(x, g.Resize(halved, None, np.float32([1, 1, 2, 2]))))
    Image.new("RGB", (51, 37)).save(tmp_path / "p.jpg")
    assert "--multiple" in command("run", model, "-i", tmp_path / "p.jpg", status=1).stderr
    recipe = "--multiple", 2, "--longest-side", 30
    assert "[1,3,20,30]" in command("run", model, "-i", tmp_path / "p.jpg", *recipe).stdout
    assert json.loads(command("inspect", model, "--json", *recipe).stdout)["picture"]["longest_side"] == 30


def test_verify_takes_a_picture_and_a_packed_file(tmp_path):
    onnx.save(model := onnx.load(DIGITS / "digits.onnx"), tmp_path / "m.onnx")
    Image.open(DIGITS / "digit.png").save(tmp_path / "p.jpg")
    packed = pith.pack(tmp_path / "m.onnx", fit="crop")
    for files in ([packed], [tmp_path / "m.onnx"], [tmp_path / "m.onnx", packed]):
        result = verify(*files, "-i", tmp_path / "p.jpg")
        assert (result.returncode, result.stdout[:2]) == (0, "ok")
        assert "Running ONNX Runtime" in result.stderr
    pith.pack(model, packed, weights="int4")
    assert "a fresh pack agrees" in verify(packed, "-i", tmp_path / "p.jpg").stderr
    (tmp_path / "m.onnx").unlink()
    assert "there is no" in verify(packed).stderr


def test_verify_says_when_a_difference_is_random(tmp_path):
    g = Graph()
    x = g.input((2, 50), name="x")
    path = g.save(tmp_path / "model.onnx", g.Add(x, g.RandomNormalLike(x)))
    assert "draws random numbers" in verify(path).stderr
    (tmp_path / "test_data_set_0").mkdir()
    for name, array in (("input", g.feed["x"]), ("output", reference(onnx.load(path)).run(None, g.feed)[0])):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), tmp_path / "test_data_set_0" / f"{name}_0.pb")
    assert '"RandomNormalLike_0" (RandomNormalLike), which draws' in command("verify", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("groups", "options", "special"),
    [
        (1, {}, []),
        (32, {}, ["Depthwise", "SmallGroups"]),
        (1, {"weights": "int8"}, ["RoundedInput", "NarrowGemm"]),
        (1, {"sparse": "on"}, ["Pruned"]),
    ],
)
def test_select_keeps_the_methods_that_some_cpu_could_choose(tmp_path, groups, options, special):
    g = Graph()
    weights = g.noise(256, 256 // groups, 1, 1)
    weights[:, : 250 * ("sparse" in options)] = 0
    pith.pack(g.model(g.Conv(g.input((1, 256, 8, 8)), weights, group=groups)), tmp_path / "m.pith", **options)
    command("select", tmp_path / "m.pith", "-o", tmp_path / "ops.cc")
    rows = re.findall(r"&kernels::k(\w+)Method", (tmp_path / "ops.cc").read_text())
    assert sorted(rows) == sorted(["Gemm", "Winograd2", "Winograd4", *special])
