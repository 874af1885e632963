"""AIMET's encodings files."""

import json

import numpy as np
import pytest
from models import CASES, Graph, assert_close, command, reference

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


def test_sparse_layers_run_as_integers():
    case = CASES / "sparse" / "aimet_direct_quantsim"
    flags = "--encodings", case / "model.encodings", "--json"
    layers = json.loads(command("inspect", case / "model.onnx", *flags).stdout)["layers"]
    assert {layer["kernel"] for layer in layers if layer["zeros"] is not None} == {"int8"}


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
        {"zero_point_shift": [0.5] * 3},
        {"zero_point_shift": ["half"]},
        {"bw": 0},
        {"enc_type": "PER_BLOCK"},
        {"enc_type": "PER_BLOCK", "block_size": 3},
        {"enc_type": "PER_BLOCK", "block_size": 0.5},
        {"enc_type": "LPBQ", "block_size": 4, "compressed_bw": 4},
        {"enc_type": "LPBQ", "block_size": 4, "compressed_bw": 4, "per_block_int_scale": [[1, 2], [3]]},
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


@pytest.mark.parametrize("version", ["0.6.1", "1.0.0", "2.0.0"])
@pytest.mark.parametrize("bits", [2, 8])
@pytest.mark.parametrize("shifts", [[0.5], [0.5, 0.5, 0.5], [0.5, 0, 0.25]])
@pytest.mark.parametrize("is_weight", [False, True])
def test_a_shifted_grid(tmp_path, version, bits, shifts, is_weight):
    g = Graph()
    scales, offset = [0.5, 0.25, 1][: len(shifts)], -(2 ** (bits - 1))
    x = np.concatenate([g.noise(3, 40) * 2**bits / 4, np.tile(np.float32([-1, 0, 0.5, 1]), (3, 1))], 1)
    name = g.constant(x) if is_weight else g.input(x)
    rows = list(zip(scales, shifts, strict=True))
    entries = {
        "0.6.1": {name: [{"bitwidth": bits, "scale": s, "offset": offset, "zero_point_shift": z} for s, z in rows]},
        "1.0.0": [{"name": name, "bw": bits, "scale": scales, "offset": [offset], "zero_point_shift": shifts}],
        "2.0.0": [
            {
                "name": name,
                "output_dtype": f"int{bits}",
                "y_scale": scales,
                "y_zero_point": [-z for z in shifts],
                "axis": 0,
            }
        ],
    }
    (tmp_path / "e").write_text(
        json.dumps({"encodings" if version == "2.0.0" else "param_encodings": entries[version]})
    )
    model = g.model(g.Add(name, g.input(np.float32(0))))
    (result,) = pith.InferenceSession(model, encodings=tmp_path / "e").run(None, g.feed)
    scale, shift = np.float32(scales)[:, None], np.float32(shifts)[:, None]
    levels = np.clip(np.round(x / scale - shift) - offset, 0, 2**bits - 1)
    np.testing.assert_array_equal(result, (levels + offset + shift) * scale)


CHANNEL = {"bitwidth": 8, "scale": 0.1, "offset": -128}


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (
            {"param_encodings": {"v": [CHANNEL], "w": [CHANNEL, CHANNEL | {"scale": float("nan")}]}},
            "not a finite number",
        ),
        ({"param_encodings": {"w": [CHANNEL, CHANNEL | {"bitwidth": 4}]}}, "channels differ"),
        (
            {"param_encodings": {"w": [CHANNEL]}, "activation_encodings": {"w": [CHANNEL | {"offset": 0}]}},
            "two entries",
        ),
    ],
)
def test_an_entry_without_one_meaning_is_named(tmp_path, file, cause):
    (tmp_path / "e").write_text(json.dumps(file))
    message = command("inspect", DENSE / "model.onnx", "--encodings", tmp_path / "e", status=1).stderr
    assert 'the encoding of "w"' in message and cause in message


def test_channels_of_a_weight_that_a_branch_reads(tmp_path):
    g, branch = Graph(), Graph(prefix="b")
    weights, scales = g.noise(3, 3), np.float32([0.5, 0.25, 0.125])
    name = g.constant(weights)
    body = branch.graph(branch.MatMul(g.input(np.eye(3, dtype=np.float32)), name))
    y = g.If(g.input(np.bool_(True)), then_branch=body, else_branch=body)
    entry = {"name": name, "bw": 8, "enc_type": "PER_CHANNEL", "scale": scales.tolist(), "offset": [-128] * 3}
    (tmp_path / "e").write_text(json.dumps({"param_encodings": [entry]}))
    (result,) = pith.InferenceSession(g.model(y), encodings=tmp_path / "e").run(None, g.feed)
    np.testing.assert_array_equal(result, np.round(weights / scales) * scales)


# Each reader of weights: their shape, the axes of its outputs and inputs, and the node.
BLOCKED = {
    "MatMul": ((64, 24), 1, 0, lambda g, w: g.MatMul(g.input((3, 64)), w)),
    "Gemm": ((24, 64), 0, 1, lambda g, w: g.Gemm(g.input((3, 64)), w, transB=1)),
    "Conv": ((24, 64, 3, 3), 0, 1, lambda g, w: g.Conv(g.input((1, 64, 4, 4)), w)),
    "ConvTranspose": ((64, 24, 2, 2), 1, 0, lambda g, w: g.ConvTranspose(g.input((1, 64, 2, 2)), w)),
}


@pytest.mark.parametrize("reader", BLOCKED)
@pytest.mark.parametrize("form", ["PER_BLOCK", "LPBQ", "2.0.0", "2.0.0 LPBQ", "2.1.0 LPBQ"])
def test_scales_for_blocks(tmp_path, reader, form):
    shape, outputs, inputs, apply = BLOCKED[reader]
    g, block = Graph(), 16
    weights = g.noise(*shape)
    grid = [size if axis == outputs else size // block if axis == inputs else 1 for axis, size in enumerate(shape)]
    counts = g.rng.integers(1, 17, grid)
    factors = np.float32(g.rng.uniform(0.02, 0.04, counts.take([0], inputs).shape))
    scales = np.float32(counts) * factors
    zeros = 0 * counts if "LPBQ" in form else g.rng.integers(-3, 3, grid)

    def flat(array):
        return (array.T if reader == "MatMul" else array).ravel().tolist()

    name = g.constant(weights)
    first = {"name": name, "dtype": "INT", "enc_type": form, "block_size": block}
    second = {"name": name, "output_dtype": "int4", "axis": inputs, "block_size": block}
    compressed = {"bw": 8, "compressed_bw": 4, "scale": flat(factors), "offset": [-128] * factors.size}
    entry = {
        "PER_BLOCK": first | {"bw": 4, "scale": flat(scales), "offset": flat(-8 - zeros)},
        "LPBQ": first | compressed | {"per_block_int_scale": flat(counts)},
        "2.0.0": second | {"y_scale": scales.tolist(), "y_zero_point": zeros.tolist()},
        "2.0.0 LPBQ": second | {"per_block_int_scale": counts.tolist(), "per_channel_float_scale": factors.tolist()},
        "2.1.0 LPBQ": second | {"y_scale": {"x": counts.tolist(), "x_scale": flat(factors), "axis": outputs}},
    }[form]
    (tmp_path / "e").write_text(json.dumps({"param_encodings": [entry]}))
    model = g.model(apply(g, name))
    packed = pith.pack(model, tmp_path / "m.pith", encodings=tmp_path / "e")
    assert packed.stat().st_size < weights.size * (4 + (32 + 4) / block) / 8 + 1500  # In bits, with the scales.

    scales, zeros = scales.repeat(block, inputs), zeros.repeat(block, inputs)
    rounded = np.float32(np.clip(np.round(weights / scales) + zeros, -8, 7) - zeros) * scales
    model.graph.initializer[0].raw_data = rounded.tobytes()
    assert_close(pith.InferenceSession(packed).run(None, g.feed), reference(model).run(None, g.feed), 1e-5)
