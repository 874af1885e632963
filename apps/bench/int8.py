"""Races int8 models against their float twins and against the peers, on the folders of suite.py and int8_models.py."""

import argparse
from pathlib import Path

import numpy as np
from cases import Array, Tensors, read_data_sets
from peers import PEERS, ROUNDS, WRONG, pith_runner, race
from report import geometric_mean, milliseconds, publish, table

import pith

# One value that rounds the other way upsets every later quantizer, so right runtimes differ by the noise of quantizing.
# This is how much, as a share of the largest output.
TOLERANCES = {
    "resnet50_int8": 0.08,
    "mobilenet_v2_int8": 0.08,
    "efficientnet_b0_int8": 0.06,
    "yolo_int8": 0.22,
    "yunet_int8": 0.08,
    "minilm_int8": 0.08,
    "mobilenet_v1_90_4x1_int8": 0.08,
}
INT8_PEERS = ["ONNX Runtime", "OpenVINO"]
PRUNED = "_90_"


def error_of(actual: list[Array], expected: Tensors) -> float:
    """The largest difference, as a share of the largest value in any output."""
    pairs = zip(actual, expected.values(), strict=True)
    largest = max(float(np.abs(wanted).max()) for wanted in expected.values())
    return max(float(np.abs(got.reshape(wanted.shape) - wanted).max()) for got, wanted in pairs) / largest


def times_of(folder: Path, rounds: int) -> dict[str, float]:
    """A peer whose sums saturate still races, under a name that ends in WRONG."""
    model, twin = folder / "model.onnx", folder.with_name(folder.name.removesuffix("_int8")) / "model.onnx"
    inputs, expected = read_data_sets(folder)[0]
    tolerance = TOLERANCES.get(folder.name, 0.08)
    runs = {"int8": pith_runner(model, inputs), "float": pith_runner(twin, inputs)}
    if not (error := error_of(runs["int8"](), expected)) <= tolerance:
        raise SystemExit(f"{folder.name}: Pith is off by {error:.2g}")
    if PRUNED in folder.name:
        runs["dense"] = pith_runner(model, inputs, sparse="off")
    for name in INT8_PEERS:
        run = PEERS[name].runner(model, inputs)
        runs[name if error_of(run(), expected) <= tolerance else name + WRONG] = run
    return race(runs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that suite.py and int8_models.py wrote")
    parser.add_argument("models", nargs="*", help="race only these, and leave docs/performance.md as it is")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="how many turns each runtime gets")
    arguments = parser.parse_args()
    folders = [arguments.suite / name for name in arguments.models or TOLERANCES]
    if missing := [folder.name for folder in folders if not (folder / "model.onnx").exists()]:
        parser.error(f"{arguments.suite} lacks {', '.join(missing)}: write them with suite.py and int8_models.py")

    rows, ratios = [], []
    for folder in folders:
        times = times_of(folder, arguments.rounds)
        peers = [name for name in times if name.removesuffix(WRONG) in INT8_PEERS]
        gains = times["float"] / times["int8"], min(times[name] for name in peers) / times["int8"]
        if PRUNED not in folder.name:
            ratios.append(gains)
        cells = [milliseconds(times.get(name)) for name in ("int8", "float", "dense")]
        cells += [milliseconds(times[name]) + (WRONG if name.endswith(WRONG) else "") for name in peers]
        rows.append([folder.name, *cells, *(f"{gain:.2f}" for gain in gains)])
        print(*rows[-1], flush=True)
    if ratios:
        means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True)]
        rows.append(["geometric mean of the dense models", *[""] * (3 + len(INT8_PEERS)), *means])
    header = ["ms", "Pith", "Pith in float", "Pith with `--sparse off`", *INT8_PEERS]
    isa = pith.InferenceSession(folders[0] / "model.onnx").isa
    text = table([*header, "Speed / float's", "Speed / fastest peer's"], rows, isa)
    print(text)
    if not arguments.models:
        publish("quantized", text)


if __name__ == "__main__":
    main()
