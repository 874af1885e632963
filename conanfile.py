"""Conan 2's recipe: `conan create .` gives pith/VERSION. The build fetches Pith's pinned sources, as always."""

import re
import shutil
from pathlib import Path
from typing import Any, ClassVar

from conan import ConanFile
from conan.errors import ConanInvalidConfiguration
from conan.tools.cmake import CMake, CMakeToolchain, cmake_layout


# Conan replaces `settings` and `options` with objects of its own.
class Pith(ConanFile):
    name = "pith"
    description = "A tiny, fast inference runtime for ONNX models on one CPU core"
    license = ("MIT", "LGPL-2.1-or-later")  # The second is of libexif, which only the command has.
    package_type = "library"
    settings: Any = ("os", "arch", "compiler", "build_type")
    options: ClassVar[Any] = {"shared": [True, False], "tools": [True, False]}
    default_options: ClassVar = {"shared": False, "tools": True}
    exports_sources = (
        *("CMakeLists.txt", "LICENSE", "README.md"),
        *(f"{folder}/*" for folder in ("apps", "cmake", "converter", "docs", "format", "kernels", "runtime")),
    )

    def set_version(self) -> None:
        lists = (Path(self.recipe_folder) / "CMakeLists.txt").read_text()
        (self.version,) = re.findall(r"project\(pith VERSION ([0-9.]+)", lists)

    def configure(self) -> None:
        self.settings.rm_safe("compiler.cppstd")  # It is built as C++20, and used through C.

    def validate(self) -> None:
        if self.settings.os not in ("Windows", "Linux"):
            raise ConanInvalidConfiguration(f"Pith runs on Windows and Linux, not on {self.settings.os}.")

    def layout(self) -> None:
        cmake_layout(self)

    def generate(self) -> None:
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables["PITH_BUILD_SHARED"] = bool(self.options.shared)
        toolchain.cache_variables["PITH_BUILD_TOOLS"] = bool(self.options.tools)
        toolchain.generate()

    def build(self) -> None:
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self) -> None:
        CMake(self).install()
        folder = Path(self.package_folder)
        (folder / "licences").rename(folder / "licenses")  # Where Conan's tools look.
        (folder / "LICENSE").rename(folder / "licenses/pith.txt")
        for name in ("docs", "examples"):
            shutil.rmtree(folder / name, ignore_errors=True)

    def package_info(self) -> None:
        # CMake gets Pith's own files, which have pith_pack_model() and the like. The rest is for other build systems.
        self.cpp_info.set_property("cmake_find_mode", "none")
        self.cpp_info.builddirs = ["lib/cmake/pith"]
        is_windows = self.settings.os == "Windows"
        self.cpp_info.libs = ["pith_static" if is_windows and not self.options.shared else "pith"]
        self.cpp_info.system_libs = [] if is_windows else ["m", "pthread"]
