"""Exports spconv models and LiDAR detectors to ONNX, for Pith. It needs PyTorch, spconv and onnx, but no GPU."""

from pith.spconv._boxes import AnchorDecoder, CenterDecoder, rotated_nms
from pith.spconv._export import export

__all__ = ["AnchorDecoder", "CenterDecoder", "export", "rotated_nms"]
