"""Each Windows zip, as scanners, debuggers and Microsoft's tools see it."""

import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from models import ROOT
from programs import LAUNCHERS, WINDOWS, imports_of, output_of

import pith

pytestmark = [pytest.mark.each_target, pytest.mark.parametrize("target", WINDOWS)]
LARGEST_DLL = 1_250_000
# Clang's name for the processor, the PE format's and Visual C++'s.
NAMES = {
    "windows-x64": ("x86_64", "AMD64", "x64"),
    "windows-x86": ("i686", "I386", "Win32"),
    "windows-arm64": ("aarch64", "ARM64", "ARM64"),
}
BINARIES = ("bin/pith1.dll", "bin/pith.exe", "onnxruntime/onnxruntime.dll")


def test_the_dll_is_small(unpacked, target):
    assert (unpacked(target) / "bin/pith1.dll").stat().st_size <= LARGEST_DLL


def test_the_dll_stands_alone(unpacked, target):
    package = unpacked(target)
    dll = package / "bin/pith1.dll"

    def others(binary):
        """Those that are not the C library: on Arm the universal one, which is a part of Windows 10."""
        own = "api-ms-win-crt-" if target == "windows-arm64" else "msvcrt.dll"
        return {name for name in imports_of(binary) if not name.startswith(own)}

    # Arm Windows names its cores only in the registry.
    assert others(dll) == {"kernel32.dll", *(["advapi32.dll"] if target == "windows-arm64" else [])}
    assert all(others(package / name) <= {"kernel32.dll", "shell32.dll", "advapi32.dll"} for name in BINARIES)
    exports = re.findall(r"Name: (\S+)", output_of("llvm-readobj-19", "--coff-exports", dll))
    assert set(exports) == set(
        re.findall(r"PITH_API [^(]*\b(pith_\w+)\(", "".join(map(Path.read_text, package.glob("include/pith/*.h"))))
    )
    assert "Name: OrtGetApiBase\n" in output_of("llvm-readobj-19", "--coff-exports", package / BINARIES[2])
    assert f"ProductVersion\0{pith.__version__}".encode("utf-16-le") in dll.read_bytes()


def test_the_binaries_are_hardened(unpacked, target):
    for name in BINARIES:
        text = output_of("llvm-readobj-19", "--file-headers", "--coff-load-config", unpacked(target) / name)
        assert f"IMAGE_FILE_MACHINE_{NAMES[target][1]} " in text
        wide = "NO_SEH" if target == "windows-x86" else "HIGH_ENTROPY_VA"
        assert all(
            f"IMAGE_DLL_CHARACTERISTICS_{flag}" in text for flag in ("GUARD_CF", "DYNAMIC_BASE", "NX_COMPAT", wide)
        )
        assert "CF_INSTRUMENTED" in text and "CF_FUNCTION_TABLE_PRESENT" in text
        for field in ("SecurityCookie", "GuardCFCheckFunction", "GuardCFFunctionCount"):
            assert int(re.search(rf"{field}: (\w+)", text)[1], 0) > 100
    needs = output_of("llvm-nm-19", "--undefined-only", unpacked(target) / "lib/libpith_static.a")
    assert "__stack_chk_fail" in needs and re.search("__guard_(check|dispatch)_icall_fptr", needs)


def test_a_crash_address_leads_to_its_line(unpacked, target):
    for name, function, source in (
        (BINARIES[0], "pith_session_run", "session.cc"),
        (BINARIES[2], "OrtGetApiBase", "table.cc"),
    ):
        dll = unpacked(target) / name
        text = output_of("llvm-readobj-19", "--coff-exports", "--coff-debug-directory", dll)
        assert f"PDBFileName: {dll.stem}.pdb\n" in text
        summary = output_of("llvm-pdbutil-19", "dump", "--summary", dll.with_suffix(".pdb"))
        assert re.search(r"GUID: (\S+)", summary)[1] == re.search(r"PDBGUID: (\S+)", text)[1]
        address = re.search(rf"Name: {function}\s+RVA: (\w+)", text)[1]
        assert re.search(
            rf"{source}:[1-9]", output_of("llvm-symbolizer-19", "--relative-address", f"--obj={dll}", address)
        )


def test_the_property_sheet_and_licences_are_complete(unpacked, target):
    package = unpacked(target)
    sheet = ElementTree.tostring(ElementTree.parse(package / "pith.props").getroot(), "unicode")
    paths = re.findall(r'\$\(MSBuildThisFileDirectory\)([^;"]+)', sheet)
    assert len(paths) == 3
    assert all((package / path.replace("\\", "/")).exists() for path in paths)
    assert f"'$(Platform)' != '{NAMES[target][2]}'" in sheet
    pinned = set(re.findall(r"^pith_pin\((\w+)", (ROOT / "cmake/Pins.cmake").read_text(), re.M))
    compilers = {"mingw-w64", "libc++" if target == "windows-arm64" else "gcc-runtime"}
    assert {path.stem for path in (package / "licences").iterdir()} >= pinned - {"doctest"} | compilers


def test_a_cmake_project_for_msvc_gets_the_dll_and_not_mingws_archive(unpacked, digits, tmp_path, target):
    """With Clang as Microsoft's compiler, and no C library, since the Windows SDK is not at hand."""
    processor = NAMES[target][0]
    shutil.copy(Path(__file__).with_name("msvc_client.c"), tmp_path)
    shutil.copy(digits, tmp_path)
    (tmp_path / "cl").symlink_to(shutil.which("clang-19"))  # The name tells it whose flags to take.
    (tmp_path / "kernel32.def").write_text(f"LIBRARY kernel32\nEXPORTS\nExitProcess{'@4' * (processor == 'i686')}")
    machine = {"x86_64": "i386:x86-64", "i686": "i386", "aarch64": "arm64"}[processor]
    output_of("llvm-dlltool-19", "-k", "-m", machine, "-d", "kernel32.def", "-l", "kernel32.lib", cwd=tmp_path)

    def configure(line):
        (tmp_path / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.21)
            project(client C CXX)
            set(CMAKE_C_STANDARD_LIBRARIES {tmp_path}/kernel32.lib)
            find_package(pith REQUIRED)
            add_executable(client msvc_client.c)
            target_compile_options(client PRIVATE /GS- /clang:-ffreestanding)
            target_link_options(client PRIVATE /nodefaultlib /entry:start /manifest:no)
            {line}
        """)
        settings = {"SYSTEM_NAME": "Windows", "PREFIX_PATH": unpacked(target), "BUILD_TYPE": "Release"}
        settings |= {"LINKER": shutil.which("lld-link-19"), "RC_COMPILER": shutil.which("llvm-rc-19")}
        for language in ("C", "CXX"):
            settings |= {f"{language}_COMPILER": tmp_path / "cl", f"{language}_COMPILER_FORCED": "ON"}
            settings[f"{language}_FLAGS"] = f"--target={processor}-pc-windows-msvc"
        command = [
            "cmake",
            "-B",
            "build",
            "-G",
            "Ninja",
            *(f"-DCMAKE_{key}={value}" for key, value in settings.items()),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return result.returncode, " ".join(result.stderr.split())

    status, said = configure("target_link_libraries(client PRIVATE pith::static)")
    assert status == 1 and "static library is only for MinGW" in said, said
    status, said = configure("pith_link_models(client digits.pith)")
    assert status == 0 and "links the whole DLL" in said, said
    output_of("cmake", "--build", "build", cwd=tmp_path)
    assert "pith1.dll" in imports_of(tmp_path / "build/client.exe") and (tmp_path / "build/pith1.dll").exists()
    if target in LAUNCHERS:
        assert output_of("wine", "build/client.exe", cwd=tmp_path) == ""
