"""Where sources come from, and which systems are refused."""

import hashlib
import subprocess
import tarfile

import pytest
from models import ROOT
from programs import output_of

pytestmark = pytest.mark.packages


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


def test_a_version_that_is_not_the_pinned_one_is_cached_apart(tmp_path):
    for version in ("pinned", "later"):
        (tmp_path / version).mkdir()
        (tmp_path / "version").write_text(version)
        with tarfile.open(tmp_path / version / "cpuinfo.orig.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "version", "cpuinfo/version")
    apt = tmp_path / "apt-get"  # Of a mirror that has moved on.
    apt.write_text(f"""#!/bin/sh
        case "$*" in
          indextargets*) echo "file:{tmp_path} Debian sid" ;;
          *--download-only*) cp {tmp_path}/later/* . ;;
        esac
    """)
    apt.chmod(0o755)
    pinned = hashlib.sha256((tmp_path / "pinned/cpuinfo.orig.tar.gz").read_bytes()).hexdigest()
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.21)
        project(fetch NONE)
        include({ROOT}/cmake/Sources.cmake)
        set(pith_cpuinfo_sha256 {pinned})
        pith_source(cpuinfo)
        file(READ ${{cpuinfo_source}}/version version)
        message("took ${{version}}")
    """)

    def configure(archives):
        settings = [f"-DPITH_CACHE={tmp_path}/cache", f"-DPITH_APT_GET={apt}", f"-DPITH_ARCHIVES={archives}"]
        command = ["cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", *settings]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    for _ in range(2):  # The second time, it is in the cache.
        said = configure("")
        assert "took later" in said and "no longer had the pinned cpuinfo" in said
    assert configure(tmp_path / "pinned") == configure("") == "took pinned\n"


def test_macos_is_refused(tmp_path):
    settings = ["-DCMAKE_SYSTEM_NAME=Darwin", "-DCMAKE_C_COMPILER_FORCED=ON", "-DCMAKE_CXX_COMPILER_FORCED=ON"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DCMAKE_INSTALL_NAME_TOOL=true", *settings]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and "not on macOS" in result.stderr


def test_kernels_compile_where_highway_has_no_avx512():
    """As with MSVC."""
    build = ROOT / "build/default"
    commands = output_of("ninja", "-C", build, "-t", "commands", "pith_kernels").splitlines()
    (words,) = (command.split() for command in commands if command.endswith("/tensor/softmax.cc"))
    words = [
        *words[: words.index("-MD")],
        "-fsyntax-only",
        "-UHWY_BROKEN_TARGETS",
        "-DHWY_BROKEN_TARGETS=HWY_AVX3",
        words[-1],
    ]
    assert output_of(" ".join(words), shell=True, cwd=build) == ""
