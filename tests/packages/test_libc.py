"""What each Linux zip needs of the system."""

import re
import struct

import pytest
from programs import LAUNCHERS, TARGETS, conda_environment, output_of

pytestmark = pytest.mark.each_target
COMPILERS = {
    "linux-x64": ["gcc"],
    "linux-arm64": ["aarch64-linux-gnu-gcc"],
    "linux-armv7": ["arm-linux-gnueabihf-gcc"],
    "linux-x64-musl": ["musl-gcc", "-static"],
}
LINUX = [target for target in TARGETS if target in COMPILERS]
GLIBC = [target for target in LINUX if "musl" not in target]
OLDEST_GLIBC = 28


def only(target):
    return pytest.mark.skipif(target not in TARGETS, reason=f"it is a test of {target}")


def link_minimal(package, folder, *compiler):
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-I", package / "include", package / "lib/libpith.a"]
    output_of(*compiler, package / "examples/minimal.c", *flags, "-lm", "-lpthread", "-o", folder / "minimal")
    return folder / "minimal"


@pytest.mark.parametrize("target", LINUX)
def test_the_static_library_links_into_plain_c(unpacked, digits, tmp_path, target):
    program = link_minimal(unpacked(target), tmp_path, *COMPILERS[target])
    assert output_of(*LAUNCHERS[target], program, digits) == "one\n"


@pytest.mark.parametrize("target", GLIBC)
def test_binaries_need_only_an_old_glibc(unpacked, target):
    for file, more in (("lib/libpith.so", ""), ("bin/pith", ""), ("onnxruntime/libonnxruntime.so", "|gcc_s")):
        headers = output_of("llvm-objdump-19", "-p", unpacked(target) / file)
        needed = re.findall(r"NEEDED\s+(\S+)", headers)
        assert all(re.match(rf"lib([cm]|pthread|dl{more})\.so|ld-linux", name) for name in needed)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= OLDEST_GLIBC
    exports = output_of("llvm-nm-19", "-D", "-j", "--defined-only", unpacked(target) / "lib/libpith.so").split()
    assert exports
    assert all(name.startswith("pith_") for name in exports)


@only("linux-x64")
def test_everything_runs_on_that_glibc_itself(unpacked, digits, tmp_path):
    sysroot = conda_environment("glibc", f"sysroot_linux-64=2.{OLDEST_GLIBC}") / "x86_64-conda-linux-gnu/sysroot"
    package = unpacked("linux-x64")
    old = [
        sysroot / "lib64/ld-linux-x86-64.so.2",
        "--inhibit-cache",
        "--library-path",
        f"{sysroot}/lib64:{package}/lib",
    ]
    assert "layers are right" in output_of(*old, package / "bin/pith", "check", "--seconds", 0)
    # An error is an exception, which needs the unwinder.
    assert "no such folder" in output_of(
        "sh", "-c", '"$@" 2>&1; [ $? = 1 ]', "sh", *old, package / "bin/pith", "verify", "none"
    )
    compiler = ["gcc", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64", f"-L{sysroot}/lib64"]
    assert output_of(*old, link_minimal(package, tmp_path, *compiler), digits) == "one\n"
    source = package / "examples/minimal.c"
    output_of(
        *compiler, source, "-I", package / "include", "-L", package / "lib", "-lpith", "-lm", "-lpthread", cwd=tmp_path
    )
    assert output_of(*old, tmp_path / "a.out", digits) == "one\n"


@only("linux-x64-musl")
def test_the_musl_command_needs_nothing(unpacked):
    package = unpacked("linux-x64-musl")
    headers = output_of("llvm-objdump-19", "-p", package / "bin/pith")
    assert "LOAD" in headers and "INTERP" not in headers and "NEEDED" not in headers
    assert {"musl.txt", "libc++.txt"} <= {path.name for path in (package / "licences").iterdir()}


@only("linux-arm64")
def test_no_code_meets_the_errata_of_the_cortex_a53(unpacked, tmp_path):
    package = unpacked("linux-arm64")
    output_of("llvm-objcopy-19", "-O", "binary", "-j", ".text", package / "lib/libpith.so", tmp_path / "text")
    words = [word for (word,) in struct.iter_unpack("<I", (tmp_path / "text").read_bytes())]

    def is_load_or_store(word):
        return word & 0x0A000000 == 0x08000000

    def is_long_multiply_add(word):  # With the zero register to add, it is a plain multiply.
        return word >> 24 == 0x9B and word >> 21 & 7 in (0, 1, 5) and word >> 10 & 31 != 31

    followers = [words[i] for i in range(1, len(words)) if is_load_or_store(words[i - 1])]
    assert any(map(is_long_multiply_add, words)) and not any(map(is_long_multiply_add, followers))
    # The other is the linker's to mend, also in an app that links the static library.
    for file in ("lib/cmake/pith/pithTargets.cmake", "lib/pkgconfig/pith.pc"):
        assert "--fix-cortex-a53-843419" in (package / file).read_text()
