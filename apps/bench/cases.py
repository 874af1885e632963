"""Reads and writes ONNX's standard test folder: model.onnx beside test_data_set_N/{input,output}_K.pb."""

import os
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read when ONNX Runtime is imported; it reports home otherwise.

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

Array = np.ndarray[Any, np.dtype[Any]]
Tensors = dict[str, Array]


def write_data_set(folder: Path, number: int, inputs: Tensors, outputs: Tensors) -> None:
    data_set = folder / f"test_data_set_{number}"
    data_set.mkdir(parents=True, exist_ok=True)
    for role, tensors in (("input", inputs), ("output", outputs)):
        for position, (name, value) in enumerate(tensors.items()):
            onnx.save_tensor(numpy_helper.from_array(np.asarray(value), name), data_set / f"{role}_{position}.pb")


def read_data_sets(folder: Path) -> list[tuple[Tensors, Tensors]]:
    def numbered(paths: list[Path]) -> list[Path]:
        return sorted(paths, key=lambda path: int(path.stem.rsplit("_", 1)[1]))

    def read(data_set: Path, role: str) -> Tensors:
        protos = [onnx.load_tensor(path) for path in numbered(list(data_set.glob(f"{role}_*.pb")))]
        return {proto.name: numpy_helper.to_array(proto) for proto in protos}

    return [(read(path, "input"), read(path, "output")) for path in numbered(list(folder.glob("test_data_set_*")))]


def one_thread_onnxruntime(model: Path | bytes, optimize: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def record_onnxruntime(folder: Path, feeds: list[Tensors]) -> None:
    """Stores each feed with ONNX Runtime's answer to it. The first feed is the one that benchmarks time."""
    session = one_thread_onnxruntime(folder / "model.onnx", optimize=False)  # Some rewrites lose precision.
    names = [output.name for output in session.get_outputs()]
    for number, inputs in enumerate(feeds):
        write_data_set(folder, number, inputs, dict(zip(names, session.run(None, inputs), strict=True)))
