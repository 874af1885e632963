"""Both forms of `pith verify`, on networks that ONNX Runtime quantized and ran."""

import json

import numpy as np
import onnx
import pytest
import untrained
from models import command, reference
from test_compare import verify

import pith
from pith._tolerance import judge


def verdicts(path, x, expected):
    """Of the command, and of Python."""
    folder = path.parent / "test_data_set_0"
    folder.mkdir(exist_ok=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(x), folder / "input_0.pb")
    onnx.save_tensor(onnx.numpy_helper.from_array(expected), folder / "output_0.pb")
    [(errors, bounds)] = judge(pith.InferenceSession(path), {"x": x}, [expected], 8e-2)
    result = command("verify", path.parent, "--json", status=0 if errors.within(bounds) else 1)
    return errors, json.loads(result.stdout)["cases"][0]


@pytest.mark.parametrize(
    ("network", "blocks"), [(untrained.resnet, 4), (untrained.mobilenet, 6), (untrained.segmenter, 2)]
)
def test_seven_percent_in_every_element_fails(tmp_path, network, blocks):
    path, x = untrained.quantized(tmp_path, network, blocks)
    right = reference(onnx.load(path)).run(None, {"x": x})[0]
    assert verdicts(path, x, right)[1]["passed"]
    signs = np.random.default_rng(0).choice(np.float32([-1, 1]), right.shape)
    step = np.float32(0.07) * np.abs(right).max()
    for wrong in (right * np.float32(1.07), right * np.float32(0.935), right + step, right + step * signs):
        errors, report = verdicts(path, x, wrong)
        assert errors.worst < 8e-2
        assert "mean error" in report["reason"]


@pytest.mark.parametrize(("network", "blocks"), [(untrained.mobilenet, 22), (untrained.segmenter, 12)])
def test_a_network_that_magnifies_roundings_passes_if_it_is_right(tmp_path, network, blocks):
    path, x = untrained.quantized(tmp_path, network, blocks, side=96)
    oracle = reference(onnx.load(path))
    feeds = np.random.default_rng(1).standard_normal((8, *x.shape), np.float32)
    results = [verdicts(path, x, oracle.run(None, {"x": x})[0]) for x in feeds]
    assert all(report["passed"] for _, report in results)
    furthest = max(range(len(feeds)), key=lambda i: results[i][0].worst)
    assert results[furthest][0].worst > 8e-2  # Or the case would prove nothing.

    np.save(tmp_path / "x.npy", feeds[furthest])
    report = json.loads(verify(path, "-i", tmp_path / "x.npy", "--json").stdout)
    assert (report["passed"], report["tolerance"]) == (True, 8e-2)
    assert list(report["errors"].values()) == [results[furthest][0].worst]

    def passes(factor):
        scaled = (verdicts(path, x, oracle.run(None, {"x": x})[0] * np.float32(factor)) for x in feeds)
        return sum(report["passed"] for _, report in scaled)

    # The network's own roundings move a result by up to a quarter, so that much can hide among them on an odd input.
    assert (passes(-1), passes(1.5)) == (0, 0)
    assert passes(1.25) <= 1
