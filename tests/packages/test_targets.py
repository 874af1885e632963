"""The command of each zip that can run here."""

import json
import shutil
import subprocess
import warnings

import numpy as np
import onnx
import pytest
from models import CASES, COMMAND, DIGITS, Graph
from onnx.backend.test.case import node
from programs import RUNNABLE, output_of, pith_of

import pith

each_target = pytest.mark.each_target
NARROW = [target for target in RUNNABLE if target in ("windows-x86", "linux-armv7")]


@each_target
@pytest.mark.parametrize("target", RUNNABLE)
def test_check_passes_and_names_its_target(unpacked, target):
    report = json.loads(output_of(*pith_of(unpacked(target), target), "check", "--seconds", 0, "--json"))
    assert report["passed"] and report["target"] == target
    assert ("Wine" in report["system"]) == target.startswith("windows")


@each_target
@pytest.mark.parametrize("target", RUNNABLE)
def test_the_released_files_open(unpacked, target):
    cases = sorted(path.name for path in (CASES / "format1").iterdir())
    summary = output_of(*pith_of(unpacked(target), target), "verify", *cases, cwd=CASES / "format1")
    assert summary.endswith(f"{len(cases)} passed, 0 failed\n")


@each_target
def test_a_file_packed_on_one_target_runs_on_all(unpacked, tmp_path):
    commands = [[COMMAND], *(pith_of(unpacked(target), target) for target in RUNNABLE)]
    for packer in commands:
        output_of(*packer, "pack", DIGITS / "digits.onnx", "-o", tmp_path / "m.pith", "--labels", DIGITS / "labels.txt")
        for runner in commands:
            assert "seven" in output_of(*runner, "run", tmp_path / "m.pith", "-i", DIGITS / "digit.png", "--top", 1)


@each_target
@pytest.mark.parametrize("target", NARROW)
def test_what_does_not_fit_32_bits_is_refused(unpacked, digits, tmp_path, target):
    """Each size is a little over 4 GiB, and so would wrap to one that fits."""

    def refusal(*arguments):
        command = [*pith_of(unpacked(target), target), *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert result.returncode == 1, result.stderr
        return result.stderr

    shutil.copy(digits, tmp_path / "long.pith")
    np.save(tmp_path / "long.npy", np.float32([1]))
    shutil.copy(DIGITS / "digits.onnx", tmp_path / "long.onnx")
    for name in ("long.pith", "long.npy", "long.onnx"):
        with (tmp_path / name).open("r+b") as file:
            file.truncate(2**32 + (tmp_path / name).stat().st_size)
    g = Graph()
    x = g.input((1, 1), ["N", 1], "x")
    pith.pack(g.model(g.Expand(x, np.int64([1, 2**30 + 4]))), tmp_path / "wide.pith")
    for arguments in (
        ["inspect", "long.pith"],
        ["inspect", "long.pith", "--no-mmap"],
        ["pack", "long.onnx"],
        ["run", digits, "-i", "long.npy"],
        ["bench", "wide.pith"],
        ["bench", "wide.pith", "--dim", f"N={2**30 + 1}"],
    ):
        said = refusal(*arguments)
        assert "address space" in said and "32-bit" in said, arguments

    g = Graph()
    model = g.model(g.Add(g.input((1,)), np.float32([1, 2, 3, 4])))
    model.graph.initializer[0].dims[0] += 2**30
    onnx.save(model, tmp_path / "short.onnx")
    assert f"needs {2**30 + 4} elements, but it has 4" in refusal("pack", "short.onnx")


def verified(command, folder, names):
    """The reason for each failure, by the case's name."""
    reasons = {}
    for start in range(0, len(names), 200):  # Windows limits a command line's length.
        words = [*command, "verify", "--json", *names[start : start + 200]]
        report = json.loads(subprocess.run(words, cwd=folder, capture_output=True, timeout=1800).stdout)
        reasons |= {case["case"]: case["reason"] for case in report["cases"] if not case["passed"]}
    return reasons


@pytest.mark.node_cases
@pytest.mark.parametrize("target", RUNNABLE)
def test_onnxs_node_tests_pass_as_they_do_natively(unpacked, tmp_path, target):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    for case in cases:
        (inputs, outputs), *_ = case.data_sets
        if not all(isinstance(value, np.ndarray | np.generic | onnx.TensorProto) for value in (*inputs, *outputs)):
            continue
        folder = tmp_path / case.name / "test_data_set_0"
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, folder.parent / "model.onnx")
        (folder.parent / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        for role, values in (("input", inputs), ("output", outputs)):
            for index, value in enumerate(values):
                tensor = (
                    value if isinstance(value, onnx.TensorProto) else onnx.numpy_helper.from_array(np.asarray(value))
                )
                onnx.save_tensor(tensor, folder / f"{role}_{index}.pb")
    # The others are refused, or random, or have types that only Python passes. tests/conformance judges them.
    names = sorted(path.name for path in tmp_path.iterdir())
    names = sorted(set(names) - set(verified([COMMAND], tmp_path, names)))
    print(len(names), "cases")
    assert len(names) > 1800
    assert verified(pith_of(unpacked(target), target), tmp_path, names) == {}
