"""Makes `import onnxruntime` give Pith.

This folder holds a package of that name, with its metadata, and goes to the front of sys.path. So importlib finds it
as it would the real one, and so do the children of multiprocessing, which inherit sys.path.
"""

import importlib
import sys
import warnings
from pathlib import Path

_FOLDER = Path(__file__).resolve().parent


def replace_onnxruntime() -> None:
    """From now on `import onnxruntime` gives Pith, whether or not the real package is installed. Call it first."""
    loaded = getattr(sys.modules.get("onnxruntime"), "__file__", None)
    if loaded is not None and _FOLDER in Path(loaded).parents:
        return
    if loaded is not None:
        warnings.warn("onnxruntime was imported already, and the modules that did so keep the real one", stacklevel=2)
    for name in [name for name in sys.modules if name.partition(".")[0] == "onnxruntime"]:
        del sys.modules[name]
    sys.path.insert(0, str(_FOLDER))
    importlib.import_module("onnxruntime")
