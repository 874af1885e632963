"""Puts the benchmark's tables into docs/performance.md."""

import datetime
import math
import platform
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "performance.md"


def processor() -> str:
    info = Path("/proc/cpuinfo")
    fields = (
        dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", info.read_text(), re.M)) if info.exists() else {}
    )
    if "model name" not in fields:
        return platform.processor() or platform.machine()
    return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"


def milliseconds(time: float | None) -> str:
    return "-" if time is None else f"{time:.{max(0, 2 - math.floor(math.log10(time)))}f}"


def geometric_mean(ratios: Iterable[float]) -> float:
    logarithms = [math.log(ratio) for ratio in ratios]
    return math.exp(sum(logarithms) / len(logarithms))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], isa: str) -> str:
    lines = ["| " + " | ".join(row) + " |" for row in [header, ["---", *["--:"] * (len(header) - 1)], *rows]]
    return "\n".join([*lines, "", f"Measured on {datetime.date.today()}: {processor()}, {isa}."])


def publish(section: str, text: str) -> None:
    """Replaces what stands between <!-- section --> and <!-- /section -->."""
    page, count = re.subn(
        f"(?<=<!-- {section} -->\n).*(?=<!-- /{section} -->)", lambda _: text + "\n", PAGE.read_text(), flags=re.S
    )
    if count != 1:
        raise SystemExit(f"{PAGE} has no section {section}")
    PAGE.write_text(page)
