import os
import re

import numpy as np
import pytest
from models import DIGITS, ROOT, Graph
from programs import LAUNCHERS, output_of, pith_of

import pith

pytestmark = pytest.mark.packages
COMPILERS = {"linux-x64": "gcc", "linux-arm64": "aarch64-linux-gnu-gcc"}
OLDEST_GLIBC = {"lib/libpith.so": 34, "bin/pith": 36}


@pytest.mark.parametrize("target", COMPILERS)
def test_the_static_library_links_into_plain_c(unpacked, digits, tmp_path, target):
    package = unpacked(target)
    flags = [
        "-std=c99",
        "-pedantic",
        "-Wall",
        "-Werror",
        "-I",
        package / "include",
        package / "lib/libpith.a",
        "-lm",
        "-lpthread",
    ]
    output_of(COMPILERS[target], package / "examples/minimal.c", *flags, "-o", tmp_path / "minimal")
    assert output_of(*LAUNCHERS[target], tmp_path / "minimal", digits) == "one\n"


@pytest.mark.parametrize("target", COMPILERS)
def test_binaries_need_only_glibc(unpacked, target):
    for file, oldest in OLDEST_GLIBC.items():
        headers = output_of("llvm-objdump-19", "-p", unpacked(target) / file)
        assert all(re.match(r"lib[cm]\.so|ld-linux", name) for name in re.findall(r"NEEDED\s+(\S+)", headers))
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= oldest
    exports = output_of("llvm-nm-19", "-D", "-j", "--defined-only", unpacked(target) / "lib/libpith.so").split()
    assert exports
    assert all(name.startswith("pith_") for name in exports)


def test_pkg_config(unpacked, digits, tmp_path):
    package = unpacked("linux-x64")
    environment = os.environ | {
        "PKG_CONFIG_PATH": str(package / "lib/pkgconfig"),
        "LD_LIBRARY_PATH": str(package / "lib"),
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "pith", env=environment).split()
    output_of("gcc", package / "examples/minimal.c", *flags, "-o", tmp_path / "minimal")
    assert output_of(tmp_path / "minimal", digits, env=environment) == "one\n"


def test_a_file_packed_on_one_target_runs_on_all(unpacked, tmp_path):
    for packer in LAUNCHERS:
        output_of(
            *pith_of(unpacked(packer), packer),
            "pack",
            DIGITS / "digits.onnx",
            "-o",
            tmp_path / packer,
            "--labels",
            DIGITS / "labels.txt",
        )
        for runner in LAUNCHERS:
            assert "seven" in output_of(
                *pith_of(unpacked(runner), runner), "run", tmp_path / packer, "-i", DIGITS / "digit.png", "--top", 1
            )


def test_the_face_example_maps_boxes_back_onto_the_frame(unpacked, tmp_path):
    package = unpacked("linux-x64")
    output_of("cmake", "-S", package / "examples", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={package}")
    output_of("cmake", "--build", tmp_path)
    g = Graph()
    brightest = g.ReduceMax(g.input((1, 3, 40, 40)), keepdims=0)
    boxes = g.Identity(np.float32([[[0.25, 0.25, 0.5, 0.5], [0.26, 0.25, 0.5, 0.5]]]))
    model = pith.pack(
        g.model(g.Mul(brightest, np.float32([[[0, 0.9], [0, 0.8]]])), boxes), tmp_path / "faces.pith", fit="letterbox"
    )
    frames = bytes(200 * 100 * 4) + b"\xff" * (200 * 100 * 4)
    assert output_of(tmp_path / "faces", model, 200, 100, input=frames) == "frame 1: 0.90 at (50, 0) to (100, 50)\n"


def test_sources_come_from_upstream_at_their_pinned_commit(tmp_path):
    repository = tmp_path / "upstream" / "google" / "XNNPACK"
    repository.mkdir(parents=True)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    output_of(*git, "init")
    for contents in ("pinned", "later"):
        (repository / "version").write_text(contents)
        output_of(*git, "add", "version")
        output_of(*git, "commit", "-m", contents)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(fetch NONE)
        include({ROOT}/cmake/Sources.cmake)
        set(pith_xnnpack_revision {output_of(*git, "rev-parse", "HEAD~").strip()})
        pith_source(xnnpack)
    """)
    settings = [
        f"-DPITH_UPSTREAM={(tmp_path / 'upstream').as_uri()}",
        f"-DPITH_CACHE={tmp_path}/cache",
        "-DPITH_USE_DEBIAN_MIRROR=OFF",
    ]
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", *settings)
    assert [path.read_text() for path in tmp_path.glob("cache/sources/xnnpack-*/*")] == ["pinned"]
