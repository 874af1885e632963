"""Runs programs, on this machine or under an emulator."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

LAUNCHERS = {
    "linux-x64": [],
    "linux-arm64": ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"],
    "linux-armv7": ["qemu-arm", "-cpu", "cortex-a7", "-L", "/usr/arm-linux-gnueabihf"],
    "linux-x64-musl": [],
    "windows-x64": ["wine"],
    "windows-x86": ["wine"],
}
# Those whose zips the tests marked `each_target` take. `./dev test` sets it; the default is what CI builds.
TARGETS = os.environ.get("PITH_TARGETS", "linux-x64 linux-arm64 windows-x64").split()
RUNNABLE = [target for target in TARGETS if target in LAUNCHERS]
WINDOWS = [target for target in TARGETS if target.startswith("windows")]
MINGW = ["--target=x86_64-w64-mingw32", "-fuse-ld=lld"]


def output_of(*command, timeout=300, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=timeout, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout.decode().replace("\r\n", "\n")


def conda_environment(name, *arguments):
    """Made once, from conda-forge."""
    folder = Path(os.environ.get("PITH_CACHE", Path.home() / ".cache" / "pith")) / name
    if not (folder / "complete").exists():
        if not shutil.which("micromamba"):
            pytest.skip("micromamba is not installed")
        shutil.rmtree(folder, ignore_errors=True)
        output_of("micromamba", "create", "-q", "-y", "-p", folder, "-c", "conda-forge", *arguments, timeout=900)
        (folder / "complete").touch()
    return folder


def pith_of(package, target):
    return [*LAUNCHERS[target], package / "bin" / ("pith.exe" if target.startswith("windows") else "pith")]


def imports_of(binary):
    return {
        name.lower()
        for name in re.findall(r"Name: (\S+\.dll)", output_of("llvm-readobj-19", "--coff-imports", binary), re.I)
    }
