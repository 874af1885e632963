"""The `pith` command: the native program, which the package carries, and the comparison with ONNX Runtime."""

import os
import subprocess
import sys
from pathlib import Path


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] == ["verify"] and any(
        word.lower().endswith(".onnx") and not Path(word).is_dir() for word in arguments
    ):
        from pith._compare import verify

        sys.exit(verify(arguments[1:]))
    program = str(Path(__file__).with_name("pith.exe" if sys.platform == "win32" else "pith"))
    if sys.platform == "win32":  # There, exec would return to the shell before the program ends.
        sys.exit(subprocess.call([program, *arguments]))
    os.execv(program, [program, *arguments])
