"""PyTorch networks for the benchmark suite, and how they are exported."""

from functools import partial
from itertools import pairwise
from pathlib import Path

import torch
import torchvision
from torch import Tensor, nn


class PoolAndFlatten(nn.Module):
    """The start of fastai's classifier head. Its view() exports as Shape, Gather, Unsqueeze, Concat, Reshape."""

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([nn.functional.adaptive_max_pool2d(x, 1), nn.functional.adaptive_avg_pool2d(x, 1)], 1)
        return x.view(x.size(0), -1)


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.growers = nn.ModuleList(nn.Conv2d(inputs, 16, 3, padding=1) for inputs in (32, 48, 64))
        self.mix = nn.Conv2d(80, 32, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        seen = [x]
        for grow in self.growers:
            seen.append(nn.functional.leaky_relu(grow(torch.cat(seen, 1)), 0.2))
        return x + 0.2 * self.mix(torch.cat(seen, 1))


class Upscaler(nn.Module):
    """Doubles a picture's size with two of ESRGAN's residual dense blocks."""

    def __init__(self) -> None:
        super().__init__()
        conv = partial(nn.Conv2d, kernel_size=3, padding=1)
        self.first = conv(3, 32)
        self.trunk = nn.Sequential(DenseBlock(), DenseBlock(), conv(32, 32))
        self.last = nn.Sequential(nn.Upsample(scale_factor=2), conv(32, 32), nn.LeakyReLU(0.2), conv(32, 3))

    def forward(self, picture: Tensor) -> Tensor:
        x = self.first(picture)
        return self.last(x + self.trunk(x))


def fastai_resnet34() -> nn.Module:
    body = list(torchvision.models.resnet34().children())[:-2]
    hidden = [nn.BatchNorm1d(1024), nn.Dropout(0.25), nn.Linear(1024, 512), nn.ReLU()]
    classes = [nn.BatchNorm1d(512), nn.Dropout(0.5), nn.Linear(512, 2), nn.LogSoftmax(1)]
    return nn.Sequential(*body, PoolAndFlatten(), *hidden, *classes)


def conv_bn_relu(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class UNet(nn.Module):
    """For 180x320 images. Going back up from 23x40 to 45x80 needs output_padding (0, 1)."""

    def __init__(self) -> None:
        super().__init__()
        widths = [16, 24, 40, 112]
        self.stem = conv_bn_relu(3, widths[0])
        steps = list(pairwise(widths))
        self.down = nn.ModuleList(nn.Sequential(conv_bn_relu(a, b, stride=2), conv_bn_relu(b, b)) for a, b in steps)
        paddings = [(1, 1), (1, 1), (0, 1)]
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(b, a, 3, 2, 1, pad) for (a, b), pad in zip(steps, paddings, strict=True)
        )
        self.merge = nn.ModuleList(conv_bn_relu(2 * a, a) for a, _ in steps)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [self.stem(x)]
        for down in self.down:
            skips.append(down(skips[-1]))
        x = skips.pop()
        for up, merge in zip(reversed(self.up), reversed(self.merge), strict=True):
            x = merge(torch.cat([up(x), skips.pop()], 1))
        return self.head(x)


def mobilenet_v1() -> nn.Module:
    layers, width = [conv_bn_relu(3, 32, stride=2)], 32
    for outputs, stride in [
        (64, 1),
        (128, 2),
        (128, 1),
        (256, 2),
        (256, 1),
        (512, 2),
        *[(512, 1)] * 5,
        (1024, 2),
        (1024, 1),
    ]:
        layers += [conv_bn_relu(width, width, 3, stride, groups=width), conv_bn_relu(width, outputs, 1)]
        width = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1024, 1000))


def pruned(matrix: Tensor, zeros: float, block: int) -> Tensor:
    """Zeroes the smallest blocks of `block` output channels by one input channel."""
    blocks = matrix.reshape(matrix.shape[0] // block, block, -1)
    size = blocks.abs().sum(1, keepdim=True)
    return (blocks * (size > size.flatten().kthvalue(int(zeros * size.numel())).values)).reshape(matrix.shape)


def prune_pointwise(network: nn.Module, zeros: float, block: int) -> nn.Module:
    for layer in network.modules():
        if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1)):
            layer.weight.data = pruned(layer.weight.data, zeros, block)
    return network


def calibrated(network: nn.Module, shape: tuple[int, ...]) -> nn.Module:
    """Gives an untrained network batch-norm statistics, so that its outputs depend on its input."""
    for layer in network.modules():
        if isinstance(layer, (nn.BatchNorm1d, nn.BatchNorm2d)):
            layer.momentum, layer.eps = 1.0, 1e-3
            nn.init.uniform_(layer.weight, 0.4, 0.8)
            nn.init.uniform_(layer.bias, 0.1, 0.5)
    with torch.no_grad():
        network.train()(torch.randn(6, *shape[1:]))
    return network.eval()


def export(network: nn.Module, shape: tuple[int, ...], folder: Path, opset: int = 17, dynamic: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.onnx.export(
        network.eval(),
        (torch.randn(shape),),
        folder / "model.onnx",
        input_names=["input_1"],
        output_names=["output_1"],
        opset_version=opset,
        dynamic_axes={"input_1": {0: "N"}} if dynamic else None,
        dynamo=False,
    )
