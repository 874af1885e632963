import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from models import DIGITS, ROOT
from programs import MINGW, output_of, pith_of

import pith

pytestmark = pytest.mark.packages
LARGEST_DLL = 1_250_000


@pytest.fixture(scope="module")
def package(unpacked):
    return unpacked("windows-x64")


def imports_of(binary):
    return {
        name.lower()
        for name in re.findall(r"Name: (\S+\.dll)", output_of("llvm-readobj-19", "--coff-imports", binary), re.I)
    }


def test_the_dll_is_small_and_stands_alone(package):
    dll = package / "bin/pith1.dll"
    assert dll.stat().st_size <= LARGEST_DLL
    assert imports_of(dll) == {"kernel32.dll", "msvcrt.dll"}
    assert imports_of(package / "bin/pith.exe") <= {"kernel32.dll", "msvcrt.dll", "shell32.dll", "advapi32.dll"}
    exports = re.findall(r"Name: (\S+)", output_of("llvm-readobj-19", "--coff-exports", dll))
    assert set(exports) == set(
        re.findall(r"PITH_API [^(]*\b(pith_\w+)\(", "".join(map(Path.read_text, package.glob("include/pith/*.h"))))
    )
    assert f"ProductVersion\0{pith.__version__}".encode("utf-16-le") in dll.read_bytes()


def test_the_property_sheet_and_licences_are_complete(package):
    paths = re.findall(
        r'\$\(MSBuildThisFileDirectory\)([^;"]+)',
        ElementTree.tostring(ElementTree.parse(package / "pith.props").getroot(), "unicode"),
    )
    assert len(paths) == 3
    assert all((package / path.replace("\\", "/")).exists() for path in paths)
    pinned = set(re.findall(r"^pith_pin\((\w+)", (ROOT / "cmake/Pins.cmake").read_text(), re.M))
    assert {path.stem for path in (package / "licences").iterdir()} >= pinned - {"doctest"} | {
        "mingw-w64",
        "gcc-runtime",
    }


def test_a_program_for_the_msvc_target_links_to_the_dll(package, digits, tmp_path):
    source = Path(__file__).with_name("msvc_client.c")
    output_of(
        "clang-19",
        "--target=x86_64-pc-windows-msvc",
        "-ffreestanding",
        "-I",
        package / "include",
        "-c",
        source,
        "-o",
        tmp_path / "client.obj",
    )
    kernel32 = output_of("x86_64-w64-mingw32-gcc", "-print-file-name=libkernel32.a").strip()
    output_of(
        "lld-link-19",
        "/nodefaultlib",
        "/entry:start",
        "/subsystem:console",
        "client.obj",
        package / "lib/pith.lib",
        kernel32,
        cwd=tmp_path,
    )
    shutil.copy(package / "bin/pith1.dll", tmp_path)
    shutil.copy(digits, tmp_path)
    assert output_of("wine", "client.exe", cwd=tmp_path) == ""


@pytest.mark.parametrize("exceptions", ["-fexceptions", "-fno-exceptions"])
@pytest.mark.parametrize("compiler", [["clang++-19", *MINGW], ["x86_64-w64-mingw32-g++"]])
def test_the_cpp_header_is_cpp14_and_takes_wide_paths(package, digits, tmp_path, compiler, exceptions):
    shutil.copy(digits, tmp_path / "é模.pith")
    (tmp_path / "a.cc").write_text("""
        #include <windows.h>
        #include <pith/pith.hpp>
        int main() {
          pith::Model model;
          return model.open(L"\\u00e9\\u6a21.pith") && model.label_count() == 10 ? 0 : 1;
        }
    """)
    flags = ["-std=c++14", exceptions, "-Wall", "-Wextra", "-pedantic", "-Werror", "-static", "-I", package / "include"]
    output_of(*compiler, *flags, "a.cc", package / "lib/libpith_static.a", "-lpthread", "-o", "a.exe", cwd=tmp_path)
    assert output_of("wine", "a.exe", cwd=tmp_path) == ""


def test_the_command_takes_unicode_arguments_and_long_paths(package, tmp_path):
    folder = tmp_path.joinpath(*["modèles 模型 " + "x" * 50] * 6)
    folder.mkdir(parents=True)
    shutil.copy(DIGITS / "digits.onnx", folder / "é.onnx")
    shutil.copy(DIGITS / "digit.png", folder / "🐱.png")
    (folder / "noms.txt").write_text("\ufeff" + "".join(f"chiffre №{i}\r\n" for i in range(10)))
    command = pith_of(package, "windows-x64")
    output_of(*command, "pack", folder / "é.onnx", "--labels", folder / "noms.txt")
    assert "chiffre №7" in output_of(
        *command, "run", folder / "é.pith", "-i", folder / "🐱.png", "--top", 1, "-o", folder / "résultats"
    )
    assert (folder / "résultats" / "scores.npy").exists()


@pytest.fixture
def display():
    output_of("wineserver", "--wait")  # A running Wine would keep its old display.
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as server:
        yield os.environ | {"DISPLAY": ":" + server.stdout.readline().decode().strip()}
        subprocess.run(["wineserver", "--kill"], check=False)
        server.terminate()


def test_the_viewer_builds_from_the_package_and_names_a_picture(package, tmp_path, display):
    toolchain = ROOT / "cmake/toolchains/windows-x64.cmake"
    output_of(
        "cmake",
        "-S",
        package / "examples",
        "-B",
        tmp_path,
        "-G",
        "Ninja",
        "--toolchain",
        toolchain,
        f"-DCMAKE_PREFIX_PATH={package}",
    )
    output_of("cmake", "--build", tmp_path, env=display)
    assert output_of("wine", "minimal.exe", cwd=tmp_path) == "one\n"
    assert "pith1.dll" not in imports_of(tmp_path / "viewer.exe")

    def window(title):
        return output_of(
            "xdotool", "search", "--sync", "--onlyvisible", "--name", title, env=display, timeout=60
        ).split()[0]

    shutil.copy(DIGITS / "digit.png", tmp_path)
    with subprocess.Popen(["wine", "viewer.exe", "CMakeCache.txt"], cwd=tmp_path, env=display) as viewer:
        try:
            output_of(
                "xdotool", "windowfocus", "--sync", window("^Error - Pith$"), "sleep", 1, "key", "ctrl+o", env=display
            )
            output_of(
                "xdotool", "windowfocus", "--sync", window("^Open$"), "sleep", 1, "type", "digit.png\r", env=display
            )
            assert window("^seven - Pith$")
        finally:
            viewer.kill()
