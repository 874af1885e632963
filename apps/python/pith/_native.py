"""Runs the native `pith` command, for what only it can do: no library of Pith's decodes a picture."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from pith._library import Error, decode

PROGRAM = Path(__file__).with_name("pith.exe" if sys.platform == "win32" else "pith")


def run_command(
    arguments: Sequence["str | os.PathLike[str]"], hear: Callable[[str], object], output: IO[bytes] | None = None
) -> None:
    """Passes on each line of its standard error, and raises from the first error on. Ctrl-C ends it."""
    failure: list[str] = []
    try:
        process = subprocess.Popen(
            [PROGRAM, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output or subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0) if sys.stderr is None else 0,
        )
    except (OSError, ValueError) as error:
        raise Error(f'cannot run "{PROGRAM}": {error}') from None
    with process:
        try:
            for raw in process.stderr or ():
                line = decode(raw).rstrip("\r\n")
                (failure.append if failure or line.startswith("error: ") else hear)(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise Error("\n".join(failure).removeprefix("error: ") or f"pith ended with status {process.returncode}")
