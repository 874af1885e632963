"""Pith inside another CMake project."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from models import DIGITS, ROOT, Graph
from programs import LAUNCHERS, TARGETS, output_of

import pith

pytestmark = pytest.mark.packages
LARGEST_PROGRAM = 600_000
# Runs the model inside it, or the one that it is given.
PROGRAM = """
    #include <pith/pith.h>
    #include <stdio.h>
    #include "built_in.h"
    int main(int argc, char** argv) {
      const unsigned char stroke[] = {255, 255, 0, 255, 255};
      const pith_picture picture = {stroke, 5, 1, 0, PITH_PIXELS_GREY};
      pith_model* model;
      pith_session* session;
      pith_error error;
      if ((argc > 1 ? pith_model_open(argv[1], NULL, &model, &error)
                    : pith_model_open_memory(built_in, built_in_size, NULL, &model, &error)) ||
          pith_session_create(model, NULL, &session, &error) ||
          pith_session_set_picture(session, 0, &picture, NULL, NULL, &error) || pith_session_run(session, &error))
        return puts(error.message), 1;
      return printf("%d\\n", (int)pith_session_output(session, 0)->count) < 0;
    }
"""


def configure(folder, lists, *flags):
    (folder / "main.c").write_text(PROGRAM)
    (folder / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.21)\nproject(app C CXX)\n{lists}")
    output_of(
        "cmake",
        "-S",
        folder,
        "-B",
        folder / "build",
        "-G",
        "Ninja",
        "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON",
        *flags,
        timeout=900,
    )


def resnet_with_fastai_head(g):
    """Every kind of layer that resnet34_fastai has."""
    x = g.Relu(g.Conv(g.input((1, 3, 32, 32)), g.noise(8, 3, 7, 7), strides=[2, 2], pads=[3] * 4))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.Relu(g.Add(x, g.Conv(x, g.noise(8, 8, 3, 3), pads=[1] * 4)))
    x = g.Flatten(g.Concat(g.MaxPool(x, kernel_shape=[8, 8]), g.GlobalAveragePool(x), axis=1))
    x = g.BatchNormalization(x, *np.abs(g.noise(4, 16)))
    return g.Softmax(g.Gemm(g.Relu(g.Gemm(x, g.noise(16, 9))), g.noise(9, 2)))


@pytest.mark.each_target
@pytest.mark.parametrize(
    ("target", "as_array"),
    [
        case
        for case in [("windows-x64", "OFF"), ("windows-x86", "OFF"), ("linux-x64", "OFF"), ("linux-x64", "ON")]
        if case[0] in TARGETS
    ],
)
def test_a_program_links_only_what_its_embedded_model_needs(unpacked, tmp_path, target, as_array):
    g = Graph()
    g.save(tmp_path / "model.onnx", resnet_with_fastai_head(g))
    lists = """
        find_package(pith REQUIRED)
        add_executable(app main.c)
        pith_pack_model(model.pith model.onnx --fit crop EMBED app built_in)
        pith_link_models(app model.pith)
        target_link_options(app PRIVATE -s $<$<BOOL:${MINGW}>:-static -pthread>)
    """
    flags = [f"-DCMAKE_PREFIX_PATH={unpacked(target)}", f"-DPITH_EMBED_AS_ARRAY={as_array}"]
    configure(
        tmp_path, lists, *flags, *["--toolchain", ROOT / f"cmake/toolchains/{target}.cmake"] * (target != "linux-x64")
    )
    output_of("cmake", "--build", tmp_path / "build")
    program = tmp_path / "build" / ("app" if target == "linux-x64" else "app.exe")
    assert output_of(*LAUNCHERS[target], program) == "2\n"
    assert program.stat().st_size - (tmp_path / "build/model.pith").stat().st_size <= LARGEST_PROGRAM

    other = Graph()  # Its depthwise kernel was left out.
    y = other.Conv(other.input((1, 3, 32, 32)), other.noise(3, 1, 3, 3), group=3)
    pith.pack(other.model(y), tmp_path / "grouped.pith")
    assert output_of(*LAUNCHERS[target], program, tmp_path / "grouped.pith") == "2700\n"

    other = Graph()
    pith.pack(other.model(other.CumSum(other.input((2,)), np.int64(0))), tmp_path / "other.pith")
    refusal = subprocess.run([*LAUNCHERS[target], program, tmp_path / "other.pith"], capture_output=True, text=True)
    assert refusal.returncode == 1 and "lacks Accumulate" in refusal.stdout


@pytest.mark.parametrize(
    ("target", "library"),
    [("linux-x64", "libpith.a"), ("linux-arm64", "libpith.a"), ("windows-x64", "libpith_static.a")],
)
def test_the_static_library_defines_no_name_of_another_library(unpacked, target, library):
    listing = output_of("llvm-nm-19", "--defined-only", "--extern-only", "-j", unpacked(target) / "lib" / library)
    names = [name for name in listing.split() if not name.endswith(":")]
    assert any("pith_xnn_" in name for name in names)
    # What is left is inline code of the C and C++ libraries, and constants that the compiler names.
    shared = re.compile(r"_Z[A-Z]*(St|Sa|9__gnu_cxx)|\.(refptr|weak)\.|__|DW\.ref\.")
    assert [name for name in names if "pith" not in name and not shared.match(name)] == []


@pytest.mark.parametrize("page", ["shipping.md", "windows.md"])
def test_the_manuals_projects_build(unpacked, digits, tmp_path, page):
    def example(name, language):
        return re.search(f"```{language}\n(.*?)```", (ROOT / "docs" / name).read_text(), re.S)[1]

    (tmp_path / "CMakeLists.txt").write_text(example(page, "cmake"))
    (tmp_path / "main.cpp").write_text(example("windows.md", "cpp"))
    shutil.copy(DIGITS / "digits.onnx", tmp_path / "model.onnx")
    output_of("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={unpacked('linux-x64')}", cwd=tmp_path)
    output_of("cmake", "--build", "build", cwd=tmp_path)
    assert output_of(tmp_path / "build/first", cwd=digits.parent) == "one\n"


@pytest.mark.installs
def test_fetch_content_builds_with_gcc_and_leaks_nothing(tmp_path, repository, digits):
    shutil.copy(digits, tmp_path)
    lists = f"""
        include(FetchContent)
        set(PITH_BUILD_TOOLS OFF)
        FetchContent_Declare(pith GIT_REPOSITORY {repository.as_uri()} GIT_TAG main)
        FetchContent_MakeAvailable(pith)
        add_executable(app main.c)
        pith_embed_model(app built_in digits.pith)
        target_link_libraries(app PRIVATE pith::static)
        foreach(name XNNPACK cpuinfo pthreadpool hwy flatbuffers)
          add_library(${{name}} INTERFACE)
        endforeach()
    """
    launchers = [
        f"-DCMAKE_{language}_COMPILER_LAUNCHER=env;CCACHE_BASEDIR={tmp_path};ccache" for language in ("C", "CXX")
    ]
    configure(tmp_path, lists, "-DCMAKE_C_COMPILER=gcc", "-DCMAKE_CXX_COMPILER=g++", *launchers)
    output_of("cmake", "--build", tmp_path / "build", timeout=1800)
    assert output_of(tmp_path / "build/app") == "10\n"
    (command,) = re.findall(r'"command": "(.*main\.c)"', (tmp_path / "build/compile_commands.json").read_text())
    assert {word[:2] for word in command.split() if word.startswith("-")} == {"-I", "-o", "-c"}
    assert not re.search(
        r"^(XNN|CPUINFO|BUILD_|CMAKE_BUILD_TYPE:STRING=.)", (tmp_path / "build/CMakeCache.txt").read_text(), re.M
    )


def test_a_build_for_another_machine_packs_with_this_ones_command(unpacked, tmp_path):
    lists = f"""
        set(CMAKE_CROSSCOMPILING_EMULATOR false)
        find_package(pith REQUIRED)
        add_executable(app main.c)
        pith_pack_model(model.pith {DIGITS}/digits.onnx EMBED app built_in)
        pith_link_models(app model.pith)
    """
    flags = [f"-DCMAKE_PREFIX_PATH={unpacked('linux-arm64')}", f"-DPITH_COMMAND={unpacked('linux-x64')}/bin/pith"]
    configure(tmp_path, lists, *flags, "--toolchain", ROOT / "cmake/toolchains/linux-arm64.cmake")
    output_of("cmake", "--build", tmp_path / "build")
    assert output_of(*LAUNCHERS["linux-arm64"], tmp_path / "build/app") == "10\n"


def test_add_subdirectory_builds_the_command_only_for_a_model_to_pack(tmp_path):
    def planned(more):
        lists = f"add_subdirectory({ROOT} pith)\nadd_executable(app main.c)\ntarget_link_libraries(app pith::pith)\n"
        configure(tmp_path, lists + more)
        return output_of("ninja", "-C", tmp_path / "build", "-t", "commands", "all")

    assert "converter" not in planned("")
    assert "pith pack" in planned(f"pith_pack_model(m.pith {DIGITS}/digits.onnx EMBED app built_in)")
