"""The stand-in for ONNX Runtime, as the zips have it."""

import re

import pytest
from programs import output_of

pytestmark = pytest.mark.packages
EXPORTS = ["OrtGetApiBase", "OrtSessionOptionsAppendExecutionProvider_CPU"]
LARGEST_DLL = 4_000_000


def test_the_dll_is_small_stands_alone_and_has_the_ordinals(unpacked):
    dll = unpacked("windows-x64") / "onnxruntime/onnxruntime.dll"
    assert dll.stat().st_size <= LARGEST_DLL
    imports = re.findall(r"Name: (\S+\.dll)", output_of("llvm-readobj-19", "--coff-imports", dll).lower(), re.I)
    assert {"kernel32.dll"} <= set(imports) <= {"kernel32.dll", "msvcrt.dll", "advapi32.dll", "shell32.dll"}
    exports = re.findall(r"Ordinal: (\d+)\s+Name: (\S+)", output_of("llvm-readobj-19", "--coff-exports", dll))
    assert exports == [("1", EXPORTS[0]), ("2", EXPORTS[1])]


@pytest.mark.parametrize("target", ["linux-x64", "linux-arm64"])
def test_the_library_has_two_exports_and_needs_only_the_system(unpacked, target):
    library = unpacked(target) / "onnxruntime/libonnxruntime.so"
    headers = output_of("llvm-objdump-19", "-p", library)
    assert re.findall(r"SONAME\s+(\S+)", headers) == ["libonnxruntime.so.1"]
    assert all(
        re.match(r"lib([cm]|pthread|dl|gcc_s)\.so|ld-linux", name) for name in re.findall(r"NEEDED\s+(\S+)", headers)
    )
    symbols = output_of("llvm-nm-19", "-D", "--defined-only", library)
    assert re.findall(r" [^A\s] (\S+)", symbols) == EXPORTS


@pytest.mark.parametrize("release", ["1.4.0", "1.17.3", "1.28.2", "1.40.1"])
def test_a_program_linked_with_any_release_takes_it(unpacked, tmp_path, release):
    (tmp_path / "versions").write_text(f"VERS_{release} {{ global: OrtGetApiBase; }};")
    flags = "-shared", "-Wl,--version-script=versions,-soname,libonnxruntime.so", "-o", "libonnxruntime.so"
    output_of("gcc", "-xc", "-", *flags, input=b"void* OrtGetApiBase(void) { return 0; }", cwd=tmp_path)
    source = b"void* OrtGetApiBase(void); int main(void) { return !OrtGetApiBase(); }"
    output_of("gcc", "-xc", "-", "-L.", "-lonnxruntime", input=source, cwd=tmp_path)
    variables = {"LD_LIBRARY_PATH": str(unpacked("linux-x64") / "onnxruntime")}
    assert output_of("sh", "-c", "./a.out 2>&1", cwd=tmp_path, env=variables) == ""
