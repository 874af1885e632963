"""The recipes for package managers, each used by a project outside the checkout."""

import json
import os
import shutil
import sys

import pytest
from models import DIGITS, ROOT
from programs import conda_environment, output_of

import pith

pytestmark = pytest.mark.recipes
LISTS = """
    cmake_minimum_required(VERSION 3.21)
    project(app C CXX)
    find_package(pith REQUIRED)
    pith_pack_model(digits.pith digits.onnx --labels labels.txt)
    add_executable(app minimal.c digits.pith)
    target_link_libraries(app PRIVATE pith::pith)
"""
PROFILE = """
[settings]
os=Linux
arch=x86_64
build_type=Release
compiler=clang
compiler.version=19
compiler.libcxx=libstdc++11
[conf]
tools.build:compiler_executables={"c": "clang-19", "cpp": "clang++-19"}
tools.cmake.cmaketoolchain:generator=Ninja
# Without the blocks that add flags, the compiler cache serves it from the checkout's own build.
tools.cmake.cmaketoolchain:enabled_blocks=["compilers", "find_paths", "output_dirs", "shared", "variables"]
"""
TRIPLET = """
    set(VCPKG_TARGET_ARCHITECTURE x64)
    set(VCPKG_CMAKE_SYSTEM_NAME Linux)
    set(VCPKG_CRT_LINKAGE dynamic)
    set(VCPKG_LIBRARY_LINKAGE static)
    set(VCPKG_BUILD_TYPE release)
"""


@pytest.fixture
def app(tmp_path):
    folder = tmp_path / "app"
    folder.mkdir()
    (folder / "CMakeLists.txt").write_text(LISTS)
    for file in (ROOT / "apps/examples/minimal.c", DIGITS / "digits.onnx", DIGITS / "labels.txt"):
        shutil.copy(file, folder)
    return folder


def answer_of(app, *flags):
    output_of("cmake", "-B", "build", "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release", *flags, cwd=app)
    output_of("cmake", "--build", "build", cwd=app)
    return output_of("./app", cwd=app / "build")


def test_conan(app, tmp_path):
    output_of(sys.executable, "-m", "venv", tmp_path / "venv")
    output_of(tmp_path / "venv/bin/pip", "install", "conan~=2.0")
    (tmp_path / "profile").write_text(PROFILE)
    environment = os.environ | {"CONAN_HOME": str(tmp_path / "home"), "CCACHE_BASEDIR": str(tmp_path)}

    def conan(*arguments):
        flags = ["--no-remote", "--profile:all", tmp_path / "profile"]
        output_of(tmp_path / "venv/bin/conan", *arguments, *flags, cwd=app, env=environment, timeout=3600)

    conan("create", ROOT)
    conan("install", f"--requires=pith/{pith.__version__}", "-g", "CMakeToolchain", "-g", "CMakeDeps", "-of", "conan")
    assert answer_of(app, "--toolchain", app / "conan/conan_toolchain.cmake") == "one\n"


def test_vcpkg(app, tmp_path):
    installation = conda_environment("vcpkg", "vcpkg")
    root = installation / "share/vcpkg"
    (tmp_path / "x64-release.cmake").write_text(TRIPLET)
    settings = {"VCPKG_ROOT": str(root), "VCPKG_FORCE_SYSTEM_BINARIES": "1", "VCPKG_DISABLE_METRICS": "1"}
    folders = [f"--{name}-root={tmp_path}/{name[2:]}" for name in ("x-buildtrees", "x-install", "x-packages")]
    (tmp_path / "downloads").mkdir()
    (tmp_path / "downloads/pith").symlink_to(os.environ["PITH_CACHE"])  # It has the sources already.
    said = output_of(
        *(installation / "bin/vcpkg", "install", "pith", "--triplet=x64-release", "--host-triplet=x64-release"),
        *(f"--overlay-ports={ROOT}/cmake/vcpkg", f"--overlay-triplets={tmp_path}", "--binarysource=clear"),
        *(*folders, f"--downloads-root={tmp_path}/downloads", "--x-asset-sources=clear;x-block-origin"),
        cwd=tmp_path,
        env=os.environ | settings | {"CC": "clang-19", "CXX": "clang++-19"},
        timeout=3600,
    )
    assert "post-build check problem" not in said
    assert answer_of(app, f"-DCMAKE_PREFIX_PATH={tmp_path}/install/x64-release") == "one\n"


def test_the_port_has_this_version():
    assert json.loads((ROOT / "cmake/vcpkg/pith/vcpkg.json").read_text())["version"] == pith.__version__
