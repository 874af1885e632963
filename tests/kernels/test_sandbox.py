"""The processor's instruction sets are found where /proc and /sys are hidden."""

import os
import platform
import sys

import pytest
from models import DIGITS
from programs import output_of

import pith

# Refuses those folders to one process, and says that it did.
HIDER = r"""
    #include <errno.h>
    #include <stdarg.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int open(const char* path, int flags, ...) {
      if (strcmp(path, "/proc/cpuinfo") == 0) write(1, "hidden\n", 7);
      if (strncmp(path, "/proc/", 6) == 0 || strncmp(path, "/sys/", 5) == 0) return errno = EACCES, -1;
      va_list rest;
      va_start(rest, flags);
      return syscall(SYS_openat, -100, path, flags, va_arg(rest, int));
    }
"""
SCRIPT = "import sys, pith; print(pith.InferenceSession(sys.argv[1]).isa)"


@pytest.mark.skipif(platform.system() != "Linux" or platform.machine() != "x86_64", reason="it reads x64's flags")
def test_x64_keeps_its_widest_instructions(tmp_path):
    flags = set(output_of("grep", "-m1", "^flags", "/proc/cpuinfo").split())
    expected = "AVX-512" if {"avx512vl", "avx512bw", "avx512dq"} <= flags else "AVX2" if "avx2" in flags else "SSE2"
    (tmp_path / "hider.c").write_text(HIDER)
    output_of("cc", "-w", "-shared", "-fPIC", tmp_path / "hider.c", "-o", tmp_path / "hider.so")
    model = pith.pack(DIGITS / "digits.onnx", tmp_path / "digits.pith")
    printed = output_of(sys.executable, "-c", SCRIPT, model, env=os.environ | {"LD_PRELOAD": f"{tmp_path}/hider.so"})
    assert "hidden" in printed and printed.split()[-1] == expected
