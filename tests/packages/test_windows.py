import os
import shutil
import subprocess

import pytest
from models import DIGITS, ROOT
from programs import MINGW, imports_of, output_of, pith_of

pytestmark = pytest.mark.packages


@pytest.fixture(scope="module")
def package(unpacked):
    return unpacked("windows-x64")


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
        """The search fails if some window closes while it looks, as the dialog does."""
        search = ["xdotool", "search", "--sync", "--onlyvisible", "--name", title]
        for _ in range(5):
            result = subprocess.run(search, env=display, timeout=60, capture_output=True, text=True)
            if "BadWindow" not in result.stderr:
                break
        assert result.returncode == 0, result.stderr
        return result.stdout.split()[0]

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
