"""Checks that each folder includes only those that docs/architecture.md lets it use."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAY_USE = {
    "format": set(),
    "kernels": set(),
    "runtime": {"format", "kernels"},
    "converter": {"format", "runtime"},
    "apps": set(),
}
# Each may use those before it.
RUNTIME_ORDER = ["include", "core", "platform", "weights", "plan", "ops", "load", "execute", "api"]


def is_allowed(source: tuple[str, ...], header: tuple[str, ...]) -> bool:
    if header[0] == "xnnpack":
        return source[:2] == ("kernels", "xnnpack")
    if header[0] not in MAY_USE:
        return header[0] != "tests"
    if source[0] == header[0] == "runtime" and len(header) > 2:
        return RUNTIME_ORDER.index(header[1]) <= RUNTIME_ORDER.index(source[1])
    return header[0] == source[0] or header[0] in MAY_USE[source[0]]


def faults() -> list[str]:
    sources = [
        path for folder in MAY_USE for end in ("h", "hpp", "c", "cc") for path in ROOT.glob(f"{folder}/**/*.{end}")
    ]
    return [
        f"{source.relative_to(ROOT)} may not include {header}"
        for source in sources
        for header in re.findall(r'^#include ["<](.*/.*)[">]', source.read_text(encoding="utf-8"), re.MULTILINE)
        if not is_allowed(source.relative_to(ROOT).parts, Path(header).parts)
    ]


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
