"""Builds small ONNX models, and checks Pith against ONNX Runtime on them."""

import os
import subprocess
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import; ONNX Runtime reports its use otherwise.

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import pith

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "data" / "cases"
DIGITS = ROOT / "apps" / "examples" / "digits"
COMMAND = Path(pith.__file__).with_name("pith")


class Graph:
    """g.Relu(x) adds a node and returns its output's name. Arrays and lists among the inputs become constants."""

    def __init__(self, opset=21, seed=0, prefix="t"):
        self.opset, self.prefix, self.rng = opset, prefix, np.random.default_rng(seed)
        self.nodes, self.initializers, self.inputs, self.feed, self.domains = [], [], [], {}, {}

    def noise(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def input(self, value, shape=None, name=None):
        """`value` is an array, or a shape to fill with noise. `shape` is what the model declares."""
        value = np.asarray(self.noise(*value) if isinstance(value, tuple) else value)
        name = name or f"{self.prefix}x{len(self.inputs)}"
        self.inputs.append(
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if shape is None else shape
            )
        )
        self.feed[name] = value
        return name

    def constant(self, value):
        self.initializers.append(numpy_helper.from_array(np.asarray(value), f"{self.prefix}c{len(self.initializers)}"))
        return self.initializers[-1].name

    def __getattr__(self, op):
        def add(*inputs, outputs=1, domain="", **attributes):
            names = ["" if x is None else x if isinstance(x, str) else self.constant(x) for x in inputs]
            results = [f"{self.prefix}{len(self.nodes)}_{i}" for i in range(outputs)]
            self.nodes.append(
                helper.make_node(op, names, results, f"{op}_{len(self.nodes)}", domain=domain, **attributes)
            )
            self.domains[domain] = 1 if domain else self.opset
            return results[0] if outputs == 1 else results

        return add

    def graph(self, *outputs):
        return helper.make_graph(
            self.nodes,
            "test",
            self.inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            self.initializers,
        )

    def model(self, *outputs):
        opsets = [helper.make_opsetid(domain, version) for domain, version in {"": self.opset, **self.domains}.items()]
        return helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)

    def save(self, path, *outputs):
        onnx.save(self.model(*outputs), path)
        return path

    def check(self, *outputs, **options):
        model = self.model(*outputs)
        assert_close(
            pith.InferenceSession(model, **options).run(None, self.feed), reference(model).run(None, self.feed)
        )


def reference(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def assert_close(actual, expected, of_largest=None):
    """Holds floats to the tolerance of a single operator, or with `of_largest` to that of a whole model."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted)
        elif of_largest:
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0.01)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=of_largest * float(largest))
        else:
            np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def command(*arguments, status=0, **options):
    result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=60, **options)
    assert result.returncode == status, result.stderr
    assert status == 0 or "error: " in result.stderr
    return result
