"""AIMET's encodings files."""

import json

import numpy as np
import pytest
from models import CASES, Graph, command

import pith

QUANTSIM = sorted((CASES / "sparse").glob("*quantsim"))
DENSE = CASES / "sparse" / "aimet_dense_cnn_quantsim"


def as_version_2(file):
    def entry(old):
        shift = 128 if old["is_sym"] else 0
        zeros = [-offset - shift for offset in old["offset"]]
        levels = {"y_scale": old["scale"], "y_zero_point": zeros, "axis": 0}
        if old["enc_type"] == "PER_TENSOR":
            levels = {"y_scale": old["scale"][0], "y_zero_point": zeros[0]}
        return {"name": old["name"], "output_dtype": "int8" if shift else "uint8", **levels}

    return {"version": "2.0.0", "encodings": [*map(entry, file["activation_encodings"] + file["param_encodings"])]}


def usual():
    return json.loads((DENSE / "model.encodings").read_text())


@pytest.mark.parametrize("case", QUANTSIM, ids=lambda case: case.name)
def test_each_version_gives_aimets_outputs(tmp_path, case):
    (tmp_path / "2").write_text(json.dumps(as_version_2(json.loads((case / "model.encodings").read_text()))))
    for path in (case / "model.encodings", case / "model.v0.6.1.encodings", tmp_path / "2"):
        command("verify", case, "--encodings", path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_editors(tmp_path, encoding):
    (tmp_path / "e").write_text(json.dumps(usual(), indent=1), encoding, newline="\r\n")
    command("verify", DENSE, "--encodings", tmp_path / "e")


def test_the_dense_case_runs_as_integers():
    flags = "--encodings", DENSE / "model.encodings", "--json"
    layers = json.loads(command("inspect", DENSE / "model.onnx", *flags).stdout)["layers"]
    assert [layer["kernel"] for layer in layers if layer["zeros"] is not None] == ["int8"] * 5


def test_an_unused_file_and_stray_entries_are_pointed_out(tmp_path):
    assert "--encodings" in command("pack", DENSE / "model.onnx", "-o", tmp_path / "m.pith").stderr
    file = usual()
    file["activation_encodings"][1]["name"] = "gone"
    (tmp_path / "e").write_text(json.dumps(file))
    with pytest.warns(UserWarning, match='1 of the 16 encodings match no tensor: "gone"'):
        pith.pack(DENSE / "model.onnx", tmp_path / "m.pith", encodings=tmp_path / "e")


@pytest.mark.parametrize(
    "change",
    [
        *({"scale": [scale] * 16} for scale in (0, -0.1, float("nan"), float("inf"), 1e300, "1")),
        {"scale": [0.1] * 15, "offset": [-128] * 15},
        {"offset": [-128] * 3},
        {"bw": 0},
        {"enc_type": "PER_BLOCK"},
    ],
)
def test_a_bad_entry_is_named(tmp_path, change):
    file = usual()
    file["param_encodings"][1] |= change
    (tmp_path / "e").write_text(json.dumps(file))
    result = command("pack", DENSE / "model.onnx", "--encodings", tmp_path / "e", "-o", tmp_path / "m", status=1)
    assert '"conv2.weight"' in result.stderr and not (tmp_path / "m").exists()


@pytest.mark.parametrize("text", ["", "{", "[]", '{"encodings": 3}', '{"encodings": [3]}', "[" * 100_000])
def test_a_file_that_is_no_encodings(tmp_path, text):
    (tmp_path / "e").write_text(text)
    command("inspect", DENSE / "model.onnx", "--encodings", tmp_path / "e", status=1)


@pytest.mark.parametrize("bits", [2, 4, 12, 16, 32])
def test_other_widths_follow_the_formula(tmp_path, bits):
    g = Graph()
    scale, offset = 2.0 ** (3 - bits), -(2 ** (bits - 1)) + 1
    x = np.concatenate([g.noise(100) * 3, np.arange(-4, 4, dtype=np.float32) * scale + scale / 2], dtype=np.float32)
    y = g.Identity(g.input(x, name="x"))
    entry = {"name": "x", "bw": bits, "dtype": "INT", "enc_type": "PER_TENSOR", "scale": [scale], "offset": [offset]}
    (tmp_path / "e").write_text(json.dumps({"activation_encodings": [entry]}))
    (result,) = pith.InferenceSession(g.model(y), encodings=tmp_path / "e").run(None, g.feed)
    levels = np.clip(np.floor(x.astype(np.float64) / scale - offset + 0.5), 0, 2**bits - 1)
    np.testing.assert_array_equal(result, ((levels + offset) * scale).astype(np.float32))
