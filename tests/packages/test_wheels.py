import os
import re
import subprocess
import sys
from zipfile import ZipFile

import pytest
from models import DIGITS, ROOT
from programs import LAUNCHERS, conda_environment, output_of

import pith

pytestmark = pytest.mark.installs
SCRIPT = """
import sys, numpy, pith
session = pith.InferenceSession(pith.pack(sys.argv[1], "digits.pith"))
(port,) = session.get_inputs()
stroke = numpy.ones([size if isinstance(size, int) else 1 for size in port.shape], numpy.float32)
fifth = stroke.shape[-1] // 5
stroke[..., 2 * fifth : -2 * fifth] = 0
print(session.run(None, {port.name: stroke})[0].argmax())
"""
CLEAN = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def wheel(tag):
    (path,) = (ROOT / "dist").glob(f"pith_runtime-{pith.__version__}-py3-none-*{tag}.whl")
    return path


def check_installed(source, folder, *flags, **settings):
    output_of(sys.executable, "-m", "venv", folder / "venv")
    scripts = folder / "venv" / "bin"
    output_of(scripts / "pip", "install", source, *flags, env=CLEAN | settings, timeout=1800)
    assert output_of(scripts / "python", "-c", SCRIPT, DIGITS / "digits.onnx", cwd=folder, env=CLEAN) == "1\n"
    assert "Layers" in output_of(scripts / "pith", "inspect", "digits.pith", cwd=folder, env=CLEAN)


def test_the_wheel_installs(tmp_path):
    check_installed(wheel("x86_64"), tmp_path)
    assert "pith/py.typed" in ZipFile(wheel("x86_64")).namelist()


def test_pip_installs_from_a_git_url(tmp_path, repository):
    # With the same relative paths and flags as the checkout's own build, the compiler cache serves it.
    flags = [
        "-C",
        "build-dir=build/default",
        *(["-C", "cmake.define.PITH_WARNINGS_AS_ERRORS=ON"] * ("CI" in os.environ)),
    ]
    check_installed(f"git+{repository.as_uri()}", tmp_path, *flags, TMPDIR=str(tmp_path), CCACHE_BASEDIR=str(tmp_path))


@pytest.mark.parametrize(
    ("target", "platform", "tag", "python"),
    [
        ("linux-arm64", "linux-aarch64", "aarch64", "bin/python3.11"),
        ("windows-x64", "win-64", "win_amd64", "python.exe"),
    ],
)
def test_other_platforms_wheels_run_under_emulation(tmp_path, target, platform, tag, python):
    environment = conda_environment(f"python-{platform}", "python=3.11", "--platform", platform)
    ZipFile(wheel(tag)).extractall(tmp_path)
    wanted = "win_amd64" if tag == "win_amd64" else "manylinux2014_aarch64"
    # NumPy 2 needs functions that Wine 8 lacks.
    flags = ["--only-binary=:all:", "--python-version=3.11", f"--platform={wanted}", "--target", tmp_path, "numpy<2"]
    output_of(sys.executable, "-m", "pip", "install", *flags)
    run = [*LAUNCHERS[target], environment / python]
    options = {"cwd": tmp_path, "env": CLEAN | {"OPENBLAS_NUM_THREADS": "1"}, "stdin": subprocess.PIPE}
    assert output_of(*run, "-c", SCRIPT, DIGITS / "digits.onnx", **options) == "1\n"
    if target == "windows-x64":  # QEMU alone cannot start a second Arm program.
        assert "Layers" in output_of(*run, "-m", "pith", "inspect", "digits.pith", **options)


@pytest.mark.parametrize(
    ("tag", "kind"),
    [
        ("manylinux_2_28_x86_64", "elf64-x86-64"),
        ("manylinux_2_28_aarch64", "elf64-littleaarch64"),
        ("manylinux_2_28_armv7l", "elf32-littlearm"),
        ("win_amd64", "coff-x86-64"),
        ("win32", "coff-i386"),
        ("win_arm64", "coff-arm64"),
    ],
)
def test_a_wheel_holds_what_its_tag_says(tmp_path, tag, kind):
    ZipFile(wheel(tag)).extractall(tmp_path)
    for name in ("pith.exe", "pith_tools.dll") if tag.startswith("win") else ("pith", "libpith_tools.so"):
        headers = output_of("llvm-objdump-19", "-p", tmp_path / "pith" / name)
        assert f"file format {kind}\n" in headers
        assert all(int(minor) <= 28 for minor in re.findall(r"GLIBC_2\.(\d+)", headers))
