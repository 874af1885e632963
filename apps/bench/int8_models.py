"""Writes the int8 models that suite.py lacks, beside its own: python int8_models.py OUT_DIR [NAME...]

X_int8 is the float model X as ONNX Runtime's quantizer writes it: QDQ, with unsigned activations and a weight scale for
each channel.
"""

import sys
from functools import partial
from pathlib import Path

import networks
import onnx
import suite
import torch
from cases import Tensors
from onnxruntime import quantization
from suite import Builder
from torch import Tensor, nn


def conv_silu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(*networks.conv_bn_relu(inputs, outputs, kernel, stride)[:2], nn.SiLU())


class C2f(nn.Module):
    """Splits the channels, sends one half through a chain of blocks, and mixes all that it saw on the way."""

    def __init__(self, inputs: int, outputs: int, blocks: int = 1, residual: bool = False) -> None:
        super().__init__()
        half, self.residual = outputs // 2, residual
        self.enter, self.leave = conv_silu(inputs, outputs, 1), conv_silu((2 + blocks) * half, outputs, 1)
        self.chain = nn.ModuleList(nn.Sequential(conv_silu(half, half), conv_silu(half, half)) for _ in range(blocks))

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).split(self.enter[0].out_channels // 2, 1))
        for block in self.chain:
            parts.append(parts[-1] + block(parts[-1]) if self.residual else block(parts[-1]))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """The size and shape of YOLOv8n. Gives 64 box bins and 80 class scores for each cell, undecoded."""

    def __init__(self) -> None:
        super().__init__()
        stages = [
            nn.Sequential(conv_silu(w // 2, w, 3, 2), C2f(w, w, n, True))
            for w, n in ((32, 1), (64, 2), (128, 2), (256, 1))
        ]
        self.stem, self.stages = nn.Sequential(conv_silu(3, 16, 3, 2), stages[0]), nn.ModuleList(stages[1:])
        self.before_pools, self.after_pools = conv_silu(256, 128, 1), conv_silu(512, 256, 1)
        self.up = nn.ModuleList(C2f(3 * w, w) for w in (128, 64))
        self.shrink = nn.ModuleList(conv_silu(w, w, 3, 2) for w in (64, 128))
        self.down = nn.ModuleList(C2f(3 * w, 2 * w) for w in (64, 128))
        heads = [(w, n) for w in (64, 128, 256) for n in (64, 80)]
        self.heads = nn.ModuleList(
            nn.Sequential(conv_silu(w, n), conv_silu(n, n), nn.Conv2d(n, n, 1)) for w, n in heads
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.stem(x)
        levels = [x := stage(x) for stage in self.stages]
        pools = [self.before_pools(x)]
        for _ in range(3):
            pools.append(nn.functional.max_pool2d(pools[-1], 5, 1, 2))
        levels[2] = self.after_pools(torch.cat(pools, 1))
        for n, up in zip((1, 0), self.up, strict=True):
            levels[n] = up(torch.cat([nn.functional.interpolate(levels[n + 1], scale_factor=2), levels[n]], 1))
        for n, shrink, down in zip((1, 2), self.shrink, self.down, strict=True):
            levels[n] = down(torch.cat([shrink(levels[n - 1]), levels[n]], 1))
        pairs = zip(levels, self.heads[::2], self.heads[1::2], strict=True)
        return torch.cat([torch.cat([box(y), kind(y)], 1).view(1, 144, -1) for y, box, kind in pairs], 2)


def prepared(build: Builder, folder: Path) -> list[Tensors]:
    """A scale for each channel needs opset 13, and a bias behind an Identity would stay float."""
    feeds, path = build(folder), folder / "model.onnx"
    model = onnx.load(path)
    if all(opset.version < 13 for opset in model.opset_import if not opset.domain):
        onnx.save(onnx.version_converter.convert_version(model, 13), path)
    quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
    return feeds


FLOAT: dict[str, Builder] = {"yolo": partial(suite.untrained, Detector, shape=(1, 3, 320, 320))}
MODELS = FLOAT | {
    f"{name}_int8": partial(suite.int8, partial(prepared, (suite.DENSE | suite.PRUNED | FLOAT)[name]))
    for name in ("efficientnet_b0", "yolo", "yunet", "mobilenet_v1_90_4x1", "resnet18")
}

if __name__ == "__main__":
    suite.write(MODELS, Path(sys.argv[1]), sys.argv[2:])
