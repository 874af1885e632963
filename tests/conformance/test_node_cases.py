"""ONNX's own operator tests. Each either passes or is refused by name."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case import node

import pith
import pith.backend

FEWEST_PASSES = 2066
# Their expected values are one particular random draw.
RANDOM = ("test_bernoulli", "test_training_dropout")


# Its expected zeros carry the rounding of a float32 transform, so it is held to Pith's tolerance for one operator.
NOISY = {"test_dft_inverse_opset19": 1e-5}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def check(case):
    prepared = pith.backend.prepare(case.model)
    for inputs, outputs in case.data_sets:
        for got, wanted in zip(prepared.run([as_array(x) for x in inputs]), map(as_array, outputs), strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if case.name.startswith(RANDOM):
                continue
            if wanted.dtype.kind in "iub":
                np.testing.assert_array_equal(got, wanted)
            else:
                rtol = max(case.rtol, 2**-6) if wanted.dtype.name == "bfloat16" else case.rtol  # As ONNX's runner does.
                atol = NOISY.get(case.name, case.atol)
                np.testing.assert_allclose(got.astype(np.float64), wanted.astype(np.float64), rtol, atol)


@pytest.fixture(scope="module")
def outcomes():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = node.collect_testcases(None)
    passed, refused, wrong = [], {}, {}
    for case in cases:
        try:
            check(case)
            passed.append(case.name)
        except pith.UnsupportedError as refusal:
            refused[case.name] = str(refusal)
        except (pith.Error, AssertionError) as failure:
            wrong[case.name] = " ".join(str(failure).split())[:300]
    print(f"{len(passed)} of {len(cases)} pass")
    return passed, refused, wrong


def test_none_is_wrong(outcomes):
    assert not outcomes[2], "\n".join(f"{name}: {reason}" for name, reason in outcomes[2].items())


def test_enough_pass(outcomes):
    assert len(outcomes[0]) >= FEWEST_PASSES


def test_refusals_name_what_is_missing(outcomes):
    assert all(any(part in reason for part in ('node "', 'input "', 'output "')) for reason in outcomes[1].values())
