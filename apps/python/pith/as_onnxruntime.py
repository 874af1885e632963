"""usage: python -m pith.as_onnxruntime (SCRIPT | -m MODULE) [ARGUMENT...]

Runs a program that was written for ONNX Runtime on Pith, unchanged.
"""

import runpy
import sys
from pathlib import Path

from pith import replace_onnxruntime


def main(words: list[str]) -> int:
    is_module = words[:1] == ["-m"]
    sys.argv = words[1:] if is_module else words
    if not sys.argv or sys.argv[0].startswith("-"):
        asks = words in (["-h"], ["--help"])
        print(__doc__, end="", file=sys.stdout if asks else sys.stderr)
        return 0 if asks else 2
    if is_module:
        replace_onnxruntime()
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        return 0
    if not (script := Path(sys.argv[0])).exists():
        print(f'error: there is no script "{script}"', file=sys.stderr)
        return 2
    # Python gives a script its own folder, where `-m` has put the current one.
    if not (sys.flags.isolated or getattr(sys.flags, "safe_path", False)):
        sys.path[0] = str(script.resolve().parent)
    replace_onnxruntime()
    runpy.run_path(sys.argv[0], run_name="__main__")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
