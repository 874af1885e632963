"""Races the language and speech models that language_models.py wrote: language.py SUITE [NAME...]

A token reads every weight once, so its time is also given as a share of what this core can read from memory.
"""

import argparse
import ctypes
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import footprint
import numpy as np
from cases import Array, Tensors, read_data_sets
from peers import PEERS, ROUNDS, WRONG, Run, race, worst_error
from report import milliseconds, publish, table

import pith

TOKENS = ["smollm_q4_token", "smollm_token", "whisper_decoder", "whisper_decoder_int8"]
MODELS = [*TOKENS, "smollm_q4_prompt", "minilm_q4", "minilm_fp16"]
RACERS = ["ONNX Runtime", "OpenVINO"]  # The others do not load these models.
STREAMED_BYTES = 1 << 28  # Far more than any cache holds.
READER = """
typedef long Line __attribute__((vector_size(64)));
static volatile Line sink;

void read_all(const Line* lines, long count, long streams) {
  const long length = count / streams;
  Line sum = {0};
  for (long i = 0; i < length; ++i) {
    for (const Line* line = lines + i; line < lines + count; line += length) {
      __builtin_prefetch(line + 32);
      sum ^= *line;
    }
  }
  sink = sum;
}
"""


@cache
def memory_readers() -> dict[str, Callable[[], object]]:
    """Each reads STREAMED_BYTES. How many streams at once are best depends on the CPU."""
    with TemporaryDirectory() as folder:
        compiler = shutil.which("clang-19") or "clang"
        flags = ["-O2", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", f"{folder}/read.so"]
        subprocess.run([compiler, *flags], input=READER.encode(), check=True)
        read_all = ctypes.CDLL(f"{folder}/read.so").read_all
    read_all.argtypes = (ctypes.c_void_p, ctypes.c_long, ctypes.c_long)
    memory = np.ones(STREAMED_BYTES + 64, np.uint8)

    def reader(streams: int) -> Callable[[], object]:
        return lambda: read_all(memory.ctypes.data + -memory.ctypes.data % 64, STREAMED_BYTES // 64, streams)

    return {f"{streams} streams": reader(streams) for streams in (1, 2, 4)}


def is_right(folder: Path, actual: list[Array], expected: Tensors) -> bool:
    if not (folder / "data.json").exists():
        return worst_error(actual, expected) <= 2e-4
    allowed = json.loads((folder / "data.json").read_text())["atol"]
    return all(np.abs(a - e).max(initial=0) <= allowed for a, e in zip(actual, expected.values(), strict=True))


def peers_of(folder: Path, inputs: Tensors, expected: Tensors) -> dict[str, Run]:
    """Those whose results are out of the case's tolerance race under a name that ends in WRONG."""
    runs = {}
    for name in RACERS:
        try:
            run = PEERS[name].runner(folder / "model.onnx", inputs)
            runs[name if is_right(folder, run(), expected) else name + WRONG] = run
        except Exception as failure:
            print(f"{folder.name}: {name} fails: {str(failure)[:100]!r}", file=sys.stderr)
    return runs


def speed_row(folder: Path, packed: Path, rounds: int) -> list[str]:
    inputs, expected = read_data_sets(folder)[0]
    session = pith.InferenceSession(packed)
    read_bytes = session.memory + sum(value.nbytes for value in inputs.values())  # The weights and the cache.
    if not is_right(folder, session.run(None, inputs), expected):
        raise SystemExit(f"{folder.name}: Pith is out of tolerance")
    peers = peers_of(folder, inputs, expected)
    readers = memory_readers() if folder.name in TOKENS else {}
    times = race({"Pith": lambda: session.run(None, inputs), **peers, **readers}, rounds)
    cells = [milliseconds(times["Pith"])]
    for name in RACERS:
        cells.append(
            milliseconds(times[name + WRONG]) + WRONG if name + WRONG in times else milliseconds(times.get(name))
        )
    cells.append(f"{min(times[name] for name in peers) / times['Pith']:.2f}" if peers else "-")
    if not readers:
        return [*cells, "", ""]
    bandwidth = STREAMED_BYTES / min(times[name] for name in readers)
    return [*cells, f"{bandwidth / 1e6:.1f}", f"{read_bytes / times['Pith'] / bandwidth:.0%}"]


def size_row(folder: Path, packed: Path) -> list[str]:
    _, peak, activations = json.loads(subprocess.check_output([sys.executable, footprint.__file__, packed, folder]))
    sizes = [(folder / "model.onnx").stat().st_size / 1e6, packed.stat().st_size / 1e6, peak, activations]
    return [f"{size:.1f}" for size in sizes]


def against_peers(folders: list[Path], rounds: int) -> str:
    rows = []
    for folder in folders:
        with TemporaryDirectory() as work:
            packed = pith.pack(folder / "model.onnx", Path(work) / "model.pith")
            rows.append([folder.name, *speed_row(folder, packed, rounds), *size_row(folder, packed)])
        print(*rows[-1], file=sys.stderr, flush=True)
    header = ["", "Pith, ms", *RACERS, "Speed / fastest peer's", "Memory, GB/s", "Pith's share of that"]
    header += ["ONNX file, MB", ".pith file", "Peak memory", "Of that, cache and activations"]
    return table(header, rows, pith.InferenceSession(Path(__file__).parents[1] / "examples/digits/digits.onnx").isa)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that language_models.py wrote")
    parser.add_argument("models", nargs="*", help="race only these, and leave docs/performance.md as it is")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the turns that each runtime gets")
    arguments = parser.parse_args()
    folders = [arguments.suite / name for name in arguments.models or MODELS]
    if missing := [folder.name for folder in folders if not (folder / "model.onnx").exists()]:
        parser.error(f"{arguments.suite} lacks {', '.join(missing)}: write them with language_models.py")
    text = against_peers(folders, arguments.rounds)
    print(text)
    if not arguments.models:
        publish("language", text)


if __name__ == "__main__":
    main()
