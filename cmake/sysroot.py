"""Makes a C library for Clang and the linker to use in place of the system's, out of Zig's sources.

usage: sysroot.py ZIG TARGET FOLDER    TARGET is Zig's, such as x86_64-linux-gnu.2.28 or aarch64-windows-gnu.

Zig builds those libraries when it first links a program. So this has it link one, and keeps what the linker was given.
Of glibc, that is only stubs with the symbols of that version, which PITH_GLIBC takes. Otherwise it is whole C and C++
libraries, and FOLDER/clang.cfg has the flags to compile with them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ARCHIVER = "llvm-ar-19"
# Clang's driver asks for these by name. All the code is in one archive, in Zig's order, so they are empty.
EMPTY_LIBRARIES = ["stdc++", "gcc", "gcc_eh", "m", "pthread", "dl", "mingw32", "mingwex", "moldname"]
# Likewise, and CMake names them all. The archive has the imports of those that Pith calls.
WINDOWS_LIBRARIES = "advapi32 comdlg32 gdi32 kernel32 ole32 oleaut32 shell32 user32 uuid winspool".split()  # noqa: SIM905
LICENCES = {
    "musl": {"musl": "libc/musl/COPYRIGHT", "libc++": "libcxx/LICENSE.TXT", "zig": "../LICENSE"},
    "windows": {"mingw-w64": "libc/mingw/COPYING", "libc++": "libcxx/LICENSE.TXT", "zig": "../LICENSE"},
}


def commands_of(zig: Path, arguments: list[str], source: str, work: Path) -> tuple[list[str], list[Path]]:
    """Builds a program. Returns the words that compiled it, and the files that were linked with it."""
    (work / source).write_text("int main(void) { return 0; }")
    settings = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(work))
    settings |= dict.fromkeys(("ZIG_VERBOSE_CC", "ZIG_VERBOSE_LINK"), "1")
    result = subprocess.run(
        [zig, *arguments, "-Os", "-s", source], cwd=work, env=os.environ | settings, capture_output=True, text=True
    )
    if result.returncode != 0:
        sys.exit(f"error: Zig could not build its libraries:\n{result.stderr[-2000:]}")
    lines = result.stderr.replace(str(zig.parent), "ZIG").replace(f"{work}/", "").splitlines()
    compiling = next(line.split() for line in lines if source in line.split())
    files = [work / word for word in lines[-1].split() if word.startswith("o/")]
    return compiling, [file for file in files if file.stem != Path(source).stem]


def make_glibc(zig: Path, target: str, folder: Path, work: Path) -> None:
    _, files = commands_of(zig, ["cc", "-target", target, "-fPIE", "-pie"], "probe.c", work)
    lib = folder / "lib"
    for file in files:
        if file.name != "libcompiler_rt.a":  # The system's libgcc does its job.
            shutil.copy(file, lib)
    names = {file.name.split(".so.")[0]: file.name for file in files if ".so." in file.name}
    others = " ".join(name for stem, name in names.items() if stem != "libc")
    for stem, name in names.items():
        (lib / f"{stem}.so").write_text(f"INPUT({name})\n")
    # Since 2.34 these are a part of libc, so no link names them.
    (lib / "libc.so").write_text(f"GROUP({names['libc']} libc_nonshared.a AS_NEEDED({others}))\n")


def make_whole(zig: Path, target: str, folder: Path, work: Path) -> None:
    is_windows = "windows" in target
    words, files = commands_of(zig, ["c++", "-target", target], "probe.cc", work)
    lib = folder / "lib"
    archives = [file for file in files if file.suffix in (".a", ".lib")]
    objects = [file for file in files if file not in archives]
    if is_windows:  # A DLL starts in another way.
        objects += commands_of(zig, ["cc", "-target", target, "-shared"], "probe.c", work)[1][:1]
    for file in objects:
        shutil.copy(file, lib / f"{file.stem}.o")
    subprocess.run([ARCHIVER, "qcL", lib / ("libmsvcrt.a" if is_windows else "libc.a"), *archives], check=True)
    empty = [f"lib{name}.a" for name in EMPTY_LIBRARIES] + ["crtbegin.o", "crtbeginT.o", "crtend.o", "crti.o", "crtn.o"]
    if is_windows:
        empty += [f"lib{name}.a" for name in WINDOWS_LIBRARIES]
    for name in empty:
        if not (lib / name).exists():
            (lib / name).write_text("!<arch>\n")

    flags = ["--sysroot=<CFGDIR>", "-B<CFGDIR>/lib", "-L<CFGDIR>/lib", "-nostdlibinc", "-static"]
    flags += [word for word in words if word.startswith(("-D_LIBCPP", "-D__MSVCRT"))]
    headers = [words[i + 1] for i, word in enumerate(words) if word == "-isystem" and words[i + 1] != "ZIG/lib/include"]
    for path in headers:
        kind = "-stdlib++-isystem" if "/libcxx" in path else "-idirafter"
        flags.append(f'{kind} "{path.replace("ZIG", str(zig.parent), 1)}"')
    (folder / "clang.cfg").write_text("\n".join(flags) + "\n")
    (folder / "licences").mkdir()
    for name, path in LICENCES["windows" if is_windows else "musl"].items():
        shutil.copy(zig.parent / "lib" / path, folder / "licences" / f"{name}.txt")


def main(zig: Path, target: str, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as name:
        partial, work = Path(name) / "sysroot", Path(name) / "work"
        (partial / "lib").mkdir(parents=True)
        work.mkdir()
        (make_glibc if "linux-gnu" in target else make_whole)(zig, target, partial, work)
        partial.rename(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2], Path(sys.argv[3]).resolve())
