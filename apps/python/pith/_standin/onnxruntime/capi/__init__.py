"""Programs import classes from these modules too. All have the same contents."""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state  # noqa: F401
