"""Pith under the names of ONNX Runtime. This is not Microsoft's package."""

import pkgutil

from .capi.onnxruntime_pybind11_state import *  # noqa: F403
from .capi.onnxruntime_pybind11_state import get_version_string

__version__ = version = get_version_string()
package_name = "onnxruntime"
cuda_version = ""
# Where the real package is installed too, its tools in plain Python, such as onnxruntime.quantization, still work.
__path__ = pkgutil.extend_path(__path__, __name__)  # noqa: F405
