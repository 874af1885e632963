"""Runs other people's programs on ONNX Runtime and on the stand-in: python compare.py WORK_DIR LIBRARY [NAME...]

LIBRARY is a .so, a .dll (the clients then run under Wine), or `python` for pith.replace_onnxruntime().
A library is copied beside each program, alone. A client fails if it differs, or if it loads another ONNX Runtime.
It needs Linux, and for two clients the models in $PITH_MODELS. The clients are installed under WORK_DIR (1.6 GB), and
each one's output is in WORK_DIR/runs/NAME/*/log. A time is the least of three whole runs, taken in turns.
"""

import shutil
import statistics
import sys
from pathlib import Path

import numpy as np
from programs_of_others import NATIVE, PYTHON, Client
from stage import Result, Stage

TOLERANCE = 2e-3  # Of the largest value in each array of floats. All else must be equal.
ROUNDS = 3


def compare(actual: Result, expected: Result) -> float:
    """Raises if they differ, and otherwise gives the worst error in floats."""
    worst = 0.0
    for key, wanted in expected.items():
        if not isinstance(wanted, np.ndarray):
            if not wanted or actual[key] != wanted:
                raise RuntimeError(f"{key}: {actual[key]!r}, and {wanted!r} on ONNX Runtime")
        elif np.shape(actual[key]) != wanted.shape:
            raise RuntimeError(f"{key} has the shape {np.shape(actual[key])}, not {wanted.shape}")
        elif not (error := float(np.abs(actual[key] - wanted).max() / np.abs(wanted).max())) <= TOLERANCE:
            raise RuntimeError(f"{key} is off by {error:.2g}")
        else:
            worst = max(worst, error)
    return worst


def check(name: str, client: Client, work: Path, library: Path) -> tuple[float, float, float]:
    """Raises if the client differs. Gives its seconds on ONNX Runtime and on the stand-in, and the error."""
    rounds = []
    for _ in range(ROUNDS):
        runs = work / "runs" / name
        real = Stage(work, runs / "real", None, library.suffix == ".dll")
        other = Stage(work, runs / "replaced", library, real.windows)
        shutil.rmtree(runs, ignore_errors=True)
        real.folder.mkdir(parents=True)
        other.folder.mkdir()
        error = compare(expected=client(real), actual=client(other))
        rounds.append((real.seconds, other.seconds, error))
    before, after, errors = zip(*rounds, strict=True)
    return min(before), min(after), max(errors)


def main(native: dict[str, Client], python: dict[str, Client]) -> None:
    clients = python if sys.argv[2:3] == ["python"] else native
    names = sys.argv[3:] or list(clients)
    if len(sys.argv) < 3 or not set(names) <= set(clients) or (clients is native and not Path(sys.argv[2]).is_file()):
        sys.exit(f"{__doc__}Native clients: {' '.join(native)}\nPython clients: {' '.join(python)}")
    failed, ratios = [], {}
    for name in names:
        try:
            before, after, error = check(name, clients[name], Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
            print(f"{name:16} ONNX Runtime {before:5.2f} s, stand-in {after:5.2f} s, error {error:.1g}", flush=True)
            ratios[name] = after / before
        except Exception as failure:
            print(f"{name:16} FAILS: {str(failure)[:500]}", flush=True)
            failed.append(name)
    summary = f"{len(ratios)} of {len(names)} clients give the same result" + (
        f" (not {', '.join(failed)})" if failed else ""
    )
    if slowest := max(ratios, key=ratios.get, default=None):
        summary += f"; the slowest, {slowest}, takes {ratios[slowest]:.2f} times as long"
        summary += f", and the mean is {statistics.mean(ratios.values()):.2f}"
    print(summary)
    sys.exit(bool(failed))


if __name__ == "__main__":
    main(NATIVE, PYTHON)
