"""Start-up time and memory, each measured in a new process, and how packing grows with a model.

As a script, it is that process. usage: footprint.py MODEL CASE_FOLDER [CACHE]
"""

import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cases import one_thread_onnxruntime, read_data_sets
from onnx import TensorProto, helper, numpy_helper
from peers import race
from report import milliseconds, table

import pith


def megabytes(field: str) -> float:
    return next(int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith(field)) * 1024e-6


def first_result(model: Path, folder: Path, cache: Path | None = None) -> list[float]:
    """Milliseconds from opening the file, the peak megabytes that it adds, and those that a second session would."""
    inputs = read_data_sets(folder)[0][0]
    Path("/proc/self/clear_refs").write_text("5")  # Restarts the peak.
    before, start = megabytes("VmRSS"), time.perf_counter()
    session = pith.InferenceSession(model, cache=cache) if model.suffix == ".pith" else one_thread_onnxruntime(model)
    loaded = session.memory if model.suffix == ".pith" else 0
    session.run(None, inputs)
    figures = [1000 * (time.perf_counter() - start), megabytes("VmHWM") - before]
    return [*figures, (session.memory - loaded) / 1e6 if model.suffix == ".pith" else 0]


def in_new_processes(*cases: tuple[Path, ...]) -> np.ndarray:
    """The medians of first_result for each list of arguments, taken in turns."""
    turns = [
        [json.loads(subprocess.check_output([sys.executable, __file__, *case])) for case in cases] for _ in range(7)
    ]
    return np.median(turns, axis=0)


def against_onnxruntime(folders: list[Path]) -> str:
    rows = []
    for folder in folders:
        model = pith.pack(folder / "model.onnx")
        (time_, memory, activations), (cached_time, _, _), (their_time, their_memory, _) = in_new_processes(
            (model, folder), (model, folder, folder / "model.cache"), (folder / "model.onnx", folder)
        )
        times = [*map(milliseconds, (time_, cached_time, their_time))]
        times += [f"{own / their_time:.2f}" for own in (time_, cached_time)]
        sizes = [f"{memory:.1f}", f"{their_memory:.1f}", f"{memory / their_memory:.2f}", f"{activations:.2f}"]
        rows.append([folder.name, *times, *sizes])
    header = ["", "Pith, ms", "With a cache", "ONNX Runtime", "Ratio", "With a cache"]
    header += ["Pith, MB", "ONNX Runtime", "Ratio", "Of Pith's, activations"]
    return table(header, rows, pith.InferenceSession(model).isa)


def by_weight_type(folders: list[Path]) -> str:
    rows = []
    for folder in folders:
        inputs = read_data_sets(folder)[0][0]
        models = {
            kind: pith.pack(folder / "model.onnx", folder / f"{kind}.pith", weights=kind)
            for kind in ("fp32", "fp16", "int8", "int4")
        }
        peaks = in_new_processes(*((model, folder) for model in models.values()))[:, 1]
        sessions = {kind: pith.InferenceSession(model) for kind, model in models.items()}
        times = race({kind: partial(session.run, None, inputs) for kind, session in sessions.items()})
        for (kind, model), peak in zip(models.items(), peaks, strict=True):
            sizes = [f"{model.stat().st_size / 1e6:.1f}", f"{peak:.1f}", f"{peak / peaks[0]:.2f}"]
            rows.append(
                [f"{folder.name}, {kind}", *sizes, milliseconds(times[kind]), f"{times[kind] / times['fp32']:.2f}"]
            )
    return table(["--weights", "File, MB", "Peak, MB", "Of fp32's", "ms", "Of fp32's"], rows, sessions["fp32"].isa)


def residual_chain(nodes: int) -> bytes:
    """Blocks of five nodes, each with weights of its own."""
    random = np.random.default_rng(0)
    steps, weights = [], []
    for i in range(nodes // 5):
        weights.append(numpy_helper.from_array(random.random((8, 8, 1, 1), np.float32), f"w{i}"))
        steps += [
            helper.make_node("Conv", [f"x{i}", f"w{i}"], [f"a{i}"]),
            helper.make_node("Relu", [f"a{i}"], [f"b{i}"]),
            helper.make_node("Shape", [f"b{i}"], [f"s{i}"]),
            helper.make_node("Reshape", [f"x{i}", f"s{i}"], [f"r{i}"]),
            helper.make_node("Add", [f"r{i}", f"b{i}"], [f"x{i + 1}"]),
        ]
    ports = [helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["N", 8, "H", "W"]) for i in (0, nodes // 5)]
    graph = helper.make_graph(steps, "chain", ports[:1], ports[1:], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def by_node_count(_: list[Path]) -> str:
    rows = []
    for nodes in (5_000, 50_000):
        model, turns = residual_chain(nodes), []
        with TemporaryDirectory() as folder:
            for _turn in range(5):
                marks = [time.perf_counter()]
                path = pith.pack(model, Path(folder) / "m.pith")
                marks.append(time.perf_counter())
                session = pith.InferenceSession(path)
                marks.append(time.perf_counter())
                session.run(None, {"x0": np.zeros((1, 8, 2, 2), np.float32)})
                turns.append(np.diff([*marks, time.perf_counter()]))
        rows.append(
            [f"{nodes:,} nodes", *(milliseconds(1000 * statistics.median(step)) for step in zip(*turns, strict=True))]
        )
    return table(["ms", "Pack", "Load", "First run"], rows, session.isa)


if __name__ == "__main__":
    print(json.dumps(first_result(*map(Path, sys.argv[1:]))))
