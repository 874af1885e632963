"""Runs programs, on this machine or under an emulator."""

import subprocess

LAUNCHERS = {
    "linux-x64": [],
    "linux-arm64": ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"],
    "windows-x64": ["wine"],
}
MINGW = ["--target=x86_64-w64-mingw32", "-fuse-ld=lld"]


def output_of(*command, timeout=300, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, timeout=timeout, **options)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")
    return result.stdout.decode().replace("\r\n", "\n")


def pith_of(package, target):
    return [*LAUNCHERS[target], package / "bin" / ("pith.exe" if target == "windows-x64" else "pith")]
