"""Runs clang-tidy on every C++ source, skipping those that passed before with the same inputs.

usage: tidy.py BUILD_FOLDER...    Each source is checked in the first of these finished builds that compiles it.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ["PITH_CACHE"]) / "tidy"
TIDY = "clang-tidy-19"
SETTINGS = ROOT / ".clang-tidy"
# A template is parsed and checked only where it is used, which spares the libraries' thousands of others.
LAZILY = ["--extra-arg=-fdelayed-template-parsing", "--extra-arg=-Wno-delayed-template-parsing-in-cxx20"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout


@cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def sources_in(unit: Path) -> list[Path]:
    """CMake merges the sources of a folder into one unit, which includes them."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name).resolve() for name in re.findall(r'#include "(.*)"', unit.read_text())]


def check(source: Path, build: Path, command: str) -> str:
    """Returns the findings."""
    words = shlex.split(command)
    headers = output_of("ninja", "-C", build, "-t", "deps", words[words.index("-o") + 1]).splitlines()[1:]
    inputs = [SETTINGS, source, *(build / line.strip() for line in headers if line)]
    key = hashlib.sha256(command.replace(str(ROOT), "").encode() + b"".join(map(digest_of, inputs))).hexdigest()
    if (PASSED / key).exists():
        return ""
    how = ["-p", str(build)]
    if source.is_relative_to(ROOT / "runtime") and "-Winvalid-pch" in words and "--target" not in command:
        how = ["--", "-isystem", f"{build}/generated/lean", *words[1 : words.index("-Winvalid-pch")]]
    result = subprocess.run(
        [TIDY, "--quiet", f"--config-file={SETTINGS}", *LAZILY, source, *how], capture_output=True, text=True
    )
    if result.returncode != 0:
        return result.stdout or result.stderr
    (PASSED / key).touch()
    return ""


def main() -> None:
    PASSED.mkdir(parents=True, exist_ok=True)
    units: dict[Path, tuple[Path, Path, str]] = {}
    for build in map(Path, sys.argv[1:]):
        for entry in json.loads((build / "compile_commands.json").read_text()):
            unit = Path(entry["file"]).resolve()
            for source in sources_in(unit):
                units.setdefault(source, (unit, build, entry["command"]))
    sources = [ROOT / name for name in output_of("git", "ls-files", "-co", "--exclude-standard", "*.cc").splitlines()]
    if unbuilt := [str(source) for source in sources if source not in units]:
        sys.exit(f"no build compiles {', '.join(unbuilt)}")
    wanted = sorted({units[source] for source in sources}, key=lambda unit: -len(sources_in(unit[0])))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        findings = [text for text in pool.map(lambda unit: check(*unit), wanted) if text]
    print(*findings, f"clang-tidy: {len(wanted) - len(findings)} of {len(wanted)} units are clean", sep="\n")
    sys.exit(1 if findings else 0)


if __name__ == "__main__":
    main()
