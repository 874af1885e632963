"""Puts the inner loops of the arm64 kernels through llvm-mca's models of the Cortex-A53 and A55.

usage: pipelines.py [BUILD_FOLDER]    The default is build/linux-arm64. The models know nothing of caches.
"""

import re
import subprocess
import sys
from pathlib import Path

CORES = ["cortex-a53", "cortex-a55"]
ITERATIONS = 100
# A title, a part of the object file's name, and a pattern for the function.
KERNELS = [
    ("float GEMM, XNNPACK's for the A53", "f32-igemm-6x8-minmax-asm-aarch64-neonfma-cortex-a53", ""),
    ("float GEMM, XNNPACK's for the A55", "f32-igemm-6x8-minmax-asm-aarch64-neonfma-cortex-a55", ""),
    ("int8 GEMM, XNNPACK's 4x16", "4x16-minmax-fp32-asm-aarch64-neon-mlal-lane-cortex-a53", ""),
    ("int8 GEMM, XNNPACK's 2x8c8", "2x8c8-minmax-fp32-asm-aarch64-neon-mlal-cortex-a53", ""),
    ("int8 GEMM, XNNPACK's with SDOT", "4x16c4-minmax-fp32-asm-aarch64-neondot-cortex-a55", ""),
    ("4-bit GEMM, XNNPACK's with SDOT", "qb4w-gemm-4x16c4", ""),
    ("4-bit GEMM, ours", "narrow/rounded_product", "multiply_rounded_tile<.*NibbleProducts"),
    ("int8 Winograd's products, ours", "integer/winograd_method", "multiply_panel<"),
    ("int8 3x3 depthwise with its requantizing, ours", "integer/depthwise_neon", "multiply_half<3, 1>"),
    ("float depthwise, ours", "dense/depthwise_method", ""),
]
Loop = list[str]


def output_of(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def products(loop: Loop) -> int:
    each = {r"sdot\s": 16, r"sm(ull|lal)2?\s+v\d+\.8h": 8, r"(sm(ull|lal)2?|fmla)\s+v\d+\.4s": 4}
    scaling = sum(4 for line in loop if line.startswith("scvtf"))  # Each is followed by a multiply-add that is no tap.
    return sum(count for line in loop for pattern, count in each.items() if re.match(pattern, line)) - scaling


def busiest_loop(path: Path, pattern: str) -> Loop:
    """Of the loops that multiply and hold no other such, the one with the most products."""
    listing = output_of("llvm-objdump-19", "-dC", "--no-show-raw-insn", "--mattr=+dotprod", path)
    loops: list[Loop] = []
    for name, body in re.findall(r"^[0-9a-f]+ <([^\n]*)>:\n(.*?)(?:\n\n|\Z)", listing, re.M | re.S):
        if not re.search(pattern, name):
            continue
        code = {int(at, 16): text.split("//")[0] for at, text in re.findall(r"^ *([0-9a-f]+):\s+(.*)", body, re.M)}
        last_end = -1
        for end, text in code.items():
            branch = re.match(r"(?:b\.\w+|[ct]bn?z|b)\s.*?0x([0-9a-f]+) <", text)
            if branch and last_end < (start := int(branch[1], 16)) <= end:
                loop = [re.sub(r"0x[0-9a-f]+ <.*", ".", line) for at, line in code.items() if start <= at <= end]
                if products(loop) > 0:
                    loops.append(loop)
                    last_end = end
    return max(loops, key=products)


def cycles(loop: Loop, core: str) -> float:
    flags = ["-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    return (
        int(re.findall(r"Total Cycles: +(\d+)", output_of("llvm-mca-19", *flags, given="\n".join(loop)))[0])
        / ITERATIONS
    )


def main() -> None:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).resolve().parents[2] / "build/linux-arm64")
    objects = sorted(build.rglob("*.o"))
    print("| Inner loop | Multiply-adds an instruction | A cycle on the A53 | On the A55 |\n|---|--:|--:|--:|")
    for title, file, pattern in KERNELS:
        loop = busiest_loop(next(path for path in objects if file in str(path)), pattern)
        needs_dot = any(line.startswith("sdot") for line in loop)
        rates = [
            "-" if needs_dot and core == "cortex-a53" else f"{products(loop) / cycles(loop, core):.1f}"
            for core in CORES
        ]
        print(f"| {title} | {products(loop) / len(loop):.1f} | {' | '.join(rates)} |")


if __name__ == "__main__":
    main()
