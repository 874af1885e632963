"""A loop of nothing but fused multiply-adds, to measure this core's peak."""

import ctypes
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache

PEAK_FLOPS = 1_536_000_000
SOURCE = f"""
#ifdef __AVX512F__
enum {{ kLanes = 16 }};
#else
enum {{ kLanes = 8 }};
#endif
typedef float Vector __attribute__((vector_size(4 * kLanes)));
static volatile Vector seed, sink;

void spin(void) {{
  const Vector factor = seed;
  Vector sums[12];
  for (int i = 0; i < 12; ++i) sums[i] = seed;
  for (long step = 0; step < {PEAK_FLOPS} / (2 * 12 * kLanes); ++step) {{
    for (int i = 0; i < 12; ++i) sums[i] = sums[i] * factor + factor;
  }}
  for (int i = 0; i < 12; ++i) sink = sums[i];
}}
"""


@cache
def peak_runner() -> Callable[[], object]:
    """Each call does PEAK_FLOPS operations."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-mprefer-vector-width=512", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(
            [shutil.which("clang-19") or "clang", *flags, "-xc", "-", "-o", f"{folder}/peak.so"],
            input=SOURCE.encode(),
            check=True,
        )
        return ctypes.CDLL(f"{folder}/peak.so").spin
