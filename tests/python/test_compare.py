import json
import subprocess
import sys

import numpy as np
from models import CASES, DIGITS, Graph


def verify(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "pith", "verify", *map(str, arguments)], capture_output=True, text=True
    )


def test_made_up_inputs_agree():
    result = verify(DIGITS / "digits.onnx", "--json")
    assert (result.returncode, json.loads(result.stdout)["passed"]) == (0, True)


def test_the_scores_of_a_zip_map_are_compared():
    assert verify(CASES / "faults2/ml_tree_classifier_with_zipmap/model.onnx").returncode == 0


def test_the_first_node_that_differs_is_named(tmp_path):
    g = Graph()
    x = g.Relu(g.input((2, 50), name="x"))
    model = g.save(tmp_path / "m.onnx", g.Neg(g.Add(x, g.RandomNormalLike(x))))
    np.save(tmp_path / "x.npy", g.feed["x"])
    result = verify(model, "-i", f"x={tmp_path / 'x.npy'}")
    assert result.returncode == 1
    assert 'first part at node "RandomNormalLike_1" (RandomNormalLike)' in result.stderr
