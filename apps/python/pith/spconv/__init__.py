"""Exports spconv models to ONNX, for Pith. It needs PyTorch, spconv and onnx, but no GPU."""

from pith.spconv._export import export

__all__ = ["export"]
