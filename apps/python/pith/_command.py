"""The `pith` command: the native program, which the package carries, and the comparison with ONNX Runtime."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from pith._native import PROGRAM


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # As in the native program: at once, and with no traceback.
    arguments = sys.argv[1:]
    if arguments[:1] == ["verify"] and any(
        word.lower().endswith((".onnx", ".pith")) and not Path(word).is_dir() for word in arguments
    ):
        from pith._compare import verify

        sys.exit(verify(arguments[1:]))
    program = str(PROGRAM)
    if sys.platform == "win32":  # There, exec would return to the shell before the program ends.
        sys.exit(subprocess.call([program, *arguments]))
    os.execv(program, [program, *arguments])
