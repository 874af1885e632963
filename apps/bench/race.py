"""Races Pith against the other runtimes, on the test folders that suite.py wrote."""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # Before spconv loads.

import argparse
import itertools
import json
import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import footprint
import numpy as np
import onnx
import others
from cases import read_data_sets
from peak import PEAK_FLOPS, peak_runner
from peers import PEERS, ROUNDS, WRONG, checked_pith, pith_runner, race, working_peers
from pruning import pruned_model
from report import PAGE, geometric_mean, milliseconds, publish, table

import pith

DENSE = [
    "resnet18",
    "resnet34_fastai",
    "resnet50",
    "unet",
    "mobilenet_v1",
    "mobilenet_v2",
    "efficientnet_b0",
    "ultraface",
    "yunet",
    "minilm",
    "piper",
    "silero_vad",
    "gtcrn",
]
PRUNED = [
    "mobilenet_v1_90_4x1",
    "mobilenet_v1_90_1x1",
    "mobilenet_v2_80_4x1",
    "mobilenet_v2_90_4x1",
    "minilm_90_4x1",
    "minilm_90_1x1",
]
# The U-Net's skip connections line up only at heights of 8k + 4, because of its output padding.
LARGE_PICTURES = {"upscaler_1080p": (1, 3, 540, 960), "unet": (1, 3, 1084, 1920)}
BUILD = PAGE.parents[1] / "build"


def isa(folder: Path) -> str:
    return pith.InferenceSession(folder / "model.onnx").isa


def cell(times: dict[str, float], name: str) -> str:
    return milliseconds(times[name + WRONG]) + WRONG if name + WRONG in times else milliseconds(times.get(name))


def draw_speeds(speeds: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4), layout="tight")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(speeds), list(speeds.values())), fmt="%.2f", padding=2)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="Pith's speed over the fastest peer's", xmargin=0.1)
    axes.invert_yaxis()
    figure.savefig(path, metadata={"Software": None})


def against_peers(folders: list[Path]) -> str:
    rows, ratios = [], []
    for folder in folders:
        times = race(working_peers(folder))
        ratios.append(min(time for name, time in times.items() if name != "Pith") / times["Pith"])
        rows.append(
            [
                folder.name,
                *(cell(times, name) for name in ["Pith", *PEERS]),
                f"{(times.get('ONNX Runtime') or times['ONNX Runtime' + WRONG]) / times['Pith']:.2f}",
                f"{ratios[-1]:.2f}",
            ]
        )
        print(*rows[-1], flush=True)
    if [folder.name for folder in folders] == DENSE:
        draw_speeds(dict(zip(DENSE, ratios, strict=True)), PAGE.with_name("speed.png"))
    rows.append(["geometric mean", *[""] * (len(PEERS) + 2), f"{geometric_mean(ratios):.2f}"])
    names = [f"{name} {version(peer.package)}" for name, peer in PEERS.items()]
    return table(["ms", "Pith", *names, "Speed / ONNX Runtime's", "Speed / fastest peer's"], rows, isa(folders[0]))


def with_two_threads(folders: list[Path]) -> str:
    rows = []
    for folder in folders:
        runner = partial(pith_runner, folder / "model.onnx", read_data_sets(folder)[0][0])
        one, two = race({"one": runner(threads=1), "two": runner(threads=2)}).values()
        rows.append([folder.name, milliseconds(one), milliseconds(two), f"{one / two:.2f}"])
    return table(["ms", "One thread", "Two threads", "Speed-up"], rows, isa(folders[0]))


def against_spconv(folders: list[Path]) -> str:
    import lidar

    rows = []
    for folder in folders:
        times = race(
            {
                "spconv": lidar.spconv_runner(folder.name),
                "one": checked_pith(folder),
                "two": checked_pith(folder, threads=2),
                "peak": peak_runner(),
            }
        )
        share = lidar.useful_flops(folder.name) / times["one"] / (PEAK_FLOPS / times["peak"])
        rows.append(
            [
                folder.name,
                milliseconds(times["spconv"]),
                milliseconds(times["one"]),
                f"{times['spconv'] / times['one']:.2f}",
                f"{share:.0%}",
                f"{times['one'] / times['two']:.2f}",
            ]
        )
    return table(
        [
            "ms",
            f"spconv {version('spconv')}",
            "Pith",
            "Speed / spconv's",
            "Share of the FMA peak",
            "Two threads' speed-up",
        ],
        rows,
        isa(folders[0]),
    )


def from_scan_to_boxes(folders: list[Path]) -> str:
    """The peak is that of the whole `pith run` process."""
    rows = []
    for folder in folders:
        model = pith.pack(folder / "model.onnx", **json.loads((folder / "settings.json").read_text()))
        points = np.fromfile(folder / "scan.bin", np.float32).reshape(-1, 4)
        sessions = [pith.InferenceSession(model, threads=threads) for threads in (1, 2)]
        np.testing.assert_allclose(
            sessions[0].run_points(["boxes"], points)[0], np.load(folder / "expected.npz")["boxes"], atol=1e-3
        )
        one, two = race({str(i): partial(s.run_points, None, points) for i, s in enumerate(sessions)}).values()
        command = ["time", "-f%M", f"{BUILD}/default/bin/pith", "run", str(model), "-i", f"{folder}/scan.bin"]
        peak = int(subprocess.run(command, capture_output=True, check=True).stderr.split()[-1]) * 1024e-6
        rows.append([folder.name, *map(milliseconds, (one, two)), f"{model.stat().st_size / 1e6:.1f}", f"{peak:.0f}"])
    return table(["", "One thread, ms", "Two threads", "File, MB", "Peak memory"], rows, sessions[0].isa)


def within_a_budget(folders: list[Path]) -> str:
    rows = []
    for folder in folders:
        shape, model = LARGE_PICTURES[folder.name], onnx.load(folder / "model.onnx")
        for port in (model.graph.input[0], model.graph.output[0]):
            for axis in (2, 3):
                port.type.tensor_type.shape.dim[axis].Clear()
        sessions = [pith.InferenceSession(model, activation_bytes=size) for size in (None, 128_000_000)]
        feed = {sessions[0].get_inputs()[0].name: np.random.default_rng(0).random(shape, np.float32)}
        whole, strips = race({str(i): partial(s.run, None, feed) for i, s in enumerate(sessions)}, 3).values()
        sizes = [f"{session.activation_bytes / 1e6:.0f}" for session in sessions]
        rows.append([f"{folder.name}, {shape[2]}x{shape[3]}", *sizes, milliseconds(whole), f"{strips / whole:.2f}"])
    return table(["", "Activations, MB", "With a budget of 128", "ms", "With it, times as long"], rows, sessions[0].isa)


def by_sparsity(folders: list[Path]) -> str:
    """Also draws docs/pruning.png."""
    from matplotlib.figure import Figure

    levels = [0, 20, 40, 50, 60, 70, 80, 90, 95]
    figure = Figure(figsize=(6.4, 3.6), layout="tight")
    axes = figure.subplots()
    rows = []
    for folder, block in itertools.product(folders, (4, 1)):
        model, inputs = onnx.load(folder / "model.onnx"), read_data_sets(folder)[0][0]
        speed_ups = []
        for level in levels:
            pruned = pruned_model(model, level / 100, block)
            default, off = race({mode: pith_runner(pruned, inputs, sparse=mode) for mode in ("auto", "off")}).values()
            speed_ups.append(off / default)
        rows.append([f"{folder.name}, {block}x1", *(f"{ratio:.2f}" for ratio in speed_ups)])
        axes.plot(levels, speed_ups, marker="o", linestyle="-" if block == 4 else "--", label=rows[-1][0])
    axes.set(xlabel="Zeros in the 1x1 layers (%)", ylabel="Speed-up over --sparse off")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(PAGE.with_name("pruning.png"), metadata={"Software": None})
    return table(["Zeros", *(f"{level}%" for level in levels)], rows, isa(folders[0]))


def under_wine(folders: list[Path]) -> str:
    """Needs `./dev package windows-x64` to have run."""
    commands: list[list[str | Path]] = [[BUILD / "default/bin/pith"], ["wine", BUILD / "windows-x64/bin/pith.exe"]]

    def best_time(command: list[str | Path], model: Path) -> float:
        return json.loads(subprocess.check_output([*command, "bench", model, "--seconds", "0.2", "--json"]))["min_ms"]

    rows = []
    for folder in folders:
        model = pith.pack(folder / "model.onnx")
        turns = [[best_time(command, model) for command in commands] for _ in range(ROUNDS)]
        linux, windows = map(min, zip(*turns, strict=True))
        rows.append([folder.name, milliseconds(linux), milliseconds(windows), f"{windows / linux:.2f}"])
    return table(["ms", "Linux", "Windows", "Windows / Linux"], rows, isa(folders[0]))


def program_sizes(folders: list[Path]) -> str:
    """Needs `./dev package windows-x64` to have run."""
    root, name = PAGE.parents[1], f"pith-{pith.__version__}-windows-x64"
    with TemporaryDirectory() as place:
        work = Path(place)
        shutil.unpack_archive(root / "dist" / f"{name}.zip", work)
        lists = ["cmake_minimum_required(VERSION 3.21)", "project(size C CXX)", "find_package(pith REQUIRED)"]
        for folder in folders:
            lists += [
                f"add_executable({folder.name} {name}/examples/minimal.c)",
                f"pith_link_models({folder.name} {pith.pack(folder / 'model.onnx').resolve()})",
                f"target_link_options({folder.name} PRIVATE -s -static -pthread)",
            ]
        (work / "CMakeLists.txt").write_text("\n".join(lists))
        settings = [
            "--toolchain",
            str(root / "cmake/toolchains/windows-x64.cmake"),
            f"-DCMAKE_PREFIX_PATH={work / name}",
        ]
        for arguments in (["-G", "Ninja", *settings, "."], ["--build", "."]):
            subprocess.run(["cmake", *arguments], cwd=work, check=True, stdout=subprocess.DEVNULL)
        files = {"The whole DLL": work / name / "bin/pith1.dll"}
        files |= {f"A program with only the ops of {folder.name}": work / f"{folder.name}.exe" for folder in folders}
        rows = [[title, f"{path.stat().st_size / 1000:.0f}"] for title, path in files.items()]
    return table(["Windows x64, without weights", "kB"], rows, "all instruction sets")


# For each section of the page: how it is measured, and on which models.
SECTIONS: dict[str, tuple[Callable[[list[Path]], str], list[str]]] = {
    "dense": (against_peers, DENSE),
    "others": (against_peers, list(others.INPUTS)),
    "pruned": (against_peers, PRUNED),
    "sparsity": (by_sparsity, ["mobilenet_v1", "mobilenet_v2"]),
    "lidar": (against_spconv, ["second", "centerpoint"]),
    "detectors": (from_scan_to_boxes, ["second_whole", "pointpillars"]),
    "budget": (within_a_budget, list(LARGE_PICTURES)),
    "footprint": (footprint.against_onnxruntime, ["resnet50", "mobilenet_v2", "minilm", "silero_vad"]),
    "weights": (footprint.by_weight_type, ["minilm"]),
    "size": (program_sizes, ["resnet34_fastai"]),
    "nodes": (footprint.by_node_count, []),
    "windows": (under_wine, ["resnet50", "mobilenet_v2"]),
    "threads": (with_two_threads, [name for name in DENSE if name not in ("ultraface", "silero_vad", "gtcrn")]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that suite.py wrote")
    parser.add_argument("section", choices=SECTIONS)
    parser.add_argument("models", nargs="*", help="race only these, and leave docs/performance.md as it is")
    arguments = parser.parse_args()
    measure, models = SECTIONS[arguments.section]
    folders = [arguments.suite / name for name in arguments.models or models]
    if missing := [folder.name for folder in folders if not (folder / "model.onnx").exists()]:
        parser.error(f"{arguments.suite} lacks {', '.join(missing)}: write them with suite.py")
    text = measure(folders)
    print(text)
    if not arguments.models:
        publish(arguments.section, text)


if __name__ == "__main__":
    main()
