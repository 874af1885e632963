"""Counts the instructions of one run on arm64 under QEMU, for Pith and for ONNX Runtime's wheel.

It needs micromamba, the folders of suite.py and int8_models.py, and the builds of `./dev package linux-arm64` and
`./dev test`. Instructions are not time: they leave out stalls, caches and how many a core issues at once.
"""

import argparse
import bisect
import hashlib
import os
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
from cases import read_data_sets

import pith

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
CACHE = Path(os.environ.get("PITH_CACHE", Path.home() / ".cache" / "pith"))
WORK = CACHE / "instructions"
QEMU = WORK / "qemu" / "bin" / "qemu-execve-aarch64"  # Debian's build takes no plug-ins.
CLANG = ["clang-19", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-O2", "-no-pie", str(HERE / "counted_run.c")]
MODELS = ["mobilenet_v2", "mobilenet_v2_int8", "resnet18", "resnet18_int8"]
CORES = ["cortex-a53", "cortex-a55", "cortex-a72", "cortex-a76", "neoverse-n2"]
# As a share of the largest output. Right int8 runtimes differ by the noise of quantizing, as in int8.py.
FLOAT_TOLERANCE, INT8_TOLERANCE = 1e-3, 0.08


def call(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_tools(library: Path) -> None:
    WORK.mkdir(parents=True, exist_ok=True)
    if not QEMU.exists():
        call("micromamba", "create", "-q", "-y", "-p", WORK / "qemu", "-c", "conda-forge", "qemu-execve-aarch64=10")
    call("clang-19", "-O2", "-shared", "-fPIC", HERE / "instruction_counter.c", "-o", WORK / "counter.so")
    call(*CLANG, f"-I{ROOT}/runtime/include", library, "-lm", "-o", WORK / "pith")


def build_peer() -> Path:
    """The program on the wheel's own library, of the version that is installed here."""
    folder = WORK / f"onnxruntime-{onnxruntime.__version__}"
    if not (folder / "program").exists():
        wanted = ["--only-binary=:all:", "--platform=manylinux_2_28_aarch64", f"onnxruntime=={onnxruntime.__version__}"]
        call(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, *wanted)
        library = folder / "libonnxruntime.so.1"
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            library.write_bytes(wheel.read(f"onnxruntime/capi/libonnxruntime.so.{onnxruntime.__version__}"))
        headers = next(CACHE.glob("sources/onnxruntime-*"))
        call(*CLANG, "-DONNXRUNTIME", f"-I{headers}", library, f"-Wl,-rpath,{folder}", "-o", folder / "program")
    return folder / "program"


def count(program: Path, model: Path, folder: Path, core: str) -> Counter[int]:
    """The instructions of each block of code, by its address. The answer must be right."""
    inputs, outputs = read_data_sets(folder)[0]
    (image,), (expected,) = inputs.values(), outputs.values()
    given, taken = (WORK / f"{name}-{os.getpid()}.bin" for name in ("input", "output"))
    image.tofile(given)
    emulator = [QEMU, "-cpu", core, "-L", "/usr/aarch64-linux-gnu", "-plugin", WORK / "counter.so"]
    result = subprocess.run([*map(str, emulator), program, model, given, taken], capture_output=True, text=True)
    if result.returncode != 0:
        raise SystemExit(f"{program} failed on {folder.name}: {result.stderr}")
    error = np.abs(np.fromfile(taken, np.float32) - expected.ravel()).max() / np.abs(expected).max()
    given.unlink()
    taken.unlink()
    if not error <= (INT8_TOLERANCE if folder.name.endswith("_int8") else FLOAT_TOLERANCE):
        raise SystemExit(f"{program} is off by {error:.2g} on {folder.name}")
    blocks: Counter[int] = Counter()
    for line in result.stderr.splitlines():
        if line.startswith("block "):
            address, instructions, times = map(int, line.split()[1:])
            blocks[address] += instructions * times
    return blocks


def count_peer(folder: Path, core: str) -> int:
    """It takes minutes, so it is kept."""
    program, model = build_peer(), folder / "model.onnx"
    kept = program.with_name(f"{core}-{hashlib.sha256(model.read_bytes()).hexdigest()}")
    if not kept.exists():
        kept.write_text(str(count(program, model, folder, core).total()))
    return int(kept.read_text())


def print_profile(blocks: Counter[int], lines: int) -> None:
    listing = call("llvm-nm-19", "--defined-only", "--numeric-sort", "--demangle", WORK / "pith").splitlines()
    symbols = [(int(line[:16], 16), line[19:]) for line in listing if line[19] != "$"]
    functions: Counter[str] = Counter()
    for address, instructions in blocks.items():
        place = bisect.bisect(symbols, address, key=lambda symbol: symbol[0])
        functions[symbols[place - 1][1] if place < len(symbols) else "(the C library)"] += instructions
    for name, instructions in functions.most_common(lines):
        for scope in ("pith::kernels::", "N_NEON_WITHOUT_AES::", "(anonymous namespace)::"):
            name = name.replace(scope, "")
        print(f"    {instructions / 1e6:8.2f}  {name[:110]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder that suite.py and int8_models.py wrote")
    parser.add_argument("--models", nargs="+", default=MODELS, help="any whose one input is [1,3,224,224]")
    parser.add_argument("--cores", nargs="+", default=CORES, help="as QEMU names them")
    parser.add_argument("--library", type=Path, default=ROOT / "build/linux-arm64/lib/libpith.a")
    parser.add_argument("--profile", type=int, default=0, metavar="N", help="also list Pith's N busiest functions")
    arguments = parser.parse_args()
    build_tools(arguments.library)
    print("| Model | Core | Pith, millions | ONNX Runtime | Ratio |\n|---|---|--:|--:|--:|")
    for folder in (arguments.suite / name for name in arguments.models):
        packed = Path(pith.pack(folder / "model.onnx", WORK / f"{folder.name}.pith"))
        for core in arguments.cores:
            blocks = count(WORK / "pith", packed, folder, core)
            own, peer = blocks.total(), count_peer(folder, core)
            print(f"| {folder.name} | {core} | {own / 1e6:.1f} | {peer / 1e6:.1f} | {own / peer:.2f} |", flush=True)
            if arguments.profile:
                print_profile(blocks, arguments.profile)


if __name__ == "__main__":
    main()
