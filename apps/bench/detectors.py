"""Whole SECOND and PointPillars for KITTI, after their papers, with random weights.

`python detectors.py OUT_DIR` writes each as model.onnx, with its voxel settings, the scan and PyTorch's boxes. The scan
comes from $PITH_MODELS/lidar. It is non-commercial: keep these folders out of the project.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"  # Before spconv loads: on several threads its CPU results are wrong.

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import spconv.pytorch as spconv
import torch
from lidar import SWEEPS
from spconv.pytorch.utils import PointToVoxel
from torch import Tensor, nn

import pith.spconv

ANCHORS = [(3.9, 1.6, 1.56, -1.78), (0.8, 0.6, 1.73, -0.6), (1.76, 0.6, 1.73, -0.6)]  # Car, pedestrian, cyclist.
SETTINGS: dict[str, dict[str, Any]] = {
    "second_whole": {"voxel_size": [0.05, 0.05, 0.1], "point_range": [0, -40, -3, 70.4, 40, 1], "max_points": 5},
    "pointpillars": {"voxel_size": [0.16, 0.16, 4], "point_range": [0, -39.68, -3, 69.12, 39.68, 1], "max_points": 32},
}
MOST_VOXELS = 40000
CANDIDATES = 2000  # Anchors that pass the score.


def normalized(layer: nn.Module) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(layer.out_channels, 1e-3), nn.ReLU())


class ProposalNetwork(nn.Module):
    """Blocks of 3x3 layers, each given as (channels, stride, further layers, upsampling), and the head."""

    def __init__(self, channels: int, blocks: list[tuple[int, int, int, int]], upsampled: int) -> None:
        super().__init__()
        self.blocks, self.ups = nn.ModuleList(), nn.ModuleList()
        for width, stride, layers, factor in blocks:
            first = nn.Sequential(nn.ZeroPad2d(1), normalized(nn.Conv2d(channels, width, 3, stride, bias=False)))
            self.blocks.append(
                nn.Sequential(
                    first, *(normalized(nn.Conv2d(width, width, 3, padding=1, bias=False)) for _ in range(layers))
                )
            )
            self.ups.append(normalized(nn.ConvTranspose2d(width, upsampled, factor, factor, bias=False)))
            channels = width
        self.heads = nn.ModuleList(nn.Conv2d(upsampled * len(blocks), 2 * len(ANCHORS) * n, 1) for n in (3, 7, 2))

    def forward(self, x: Tensor) -> list[Tensor]:
        joined = torch.cat([up(x := block(x)) for block, up in zip(self.blocks, self.ups, strict=True)], 1)
        return [head(joined) for head in self.heads]


class Detector(nn.Module):
    def __init__(self, name: str, network: ProposalNetwork) -> None:
        super().__init__()
        self.settings, self.network = SETTINGS[name], network
        self.decoder = pith.spconv.AnchorDecoder(self.settings["point_range"], ANCHORS)

    def forward(self, voxels: Tensor, coordinates: Tensor, counts: Tensor) -> dict[str, Tensor]:
        return self.decoder(*self.network(self.from_above(voxels, coordinates, counts)))


class Second(Detector):
    def __init__(self) -> None:
        super().__init__("second_whole", ProposalNetwork(256, [(128, 1, 5, 1), (256, 2, 5, 2)], 256))
        layers = [spconv.SubMConv3d(n, 16, 3, bias=False, indice_key="0") for n in (4, 16)]
        for stage, (inputs, width, padding) in enumerate([(16, 32, 1), (32, 64, 1), (64, 64, (0, 1, 1))], 1):
            layers.append(spconv.SparseConv3d(inputs, width, 3, 2, padding, bias=False))
            layers += [spconv.SubMConv3d(width, width, 3, bias=False, indice_key=str(stage)) for _ in range(2)]
        layers.append(spconv.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False))
        self.middle = spconv.SparseSequential(
            *(part for layer in layers for part in (layer, nn.BatchNorm1d(layer.out_channels, 1e-3), nn.ReLU()))
        )

    def from_above(self, voxels: Tensor, coordinates: Tensor, counts: Tensor) -> Tensor:
        means = voxels.sum(1) / counts[:, None]
        return (
            self.middle(spconv.SparseConvTensor(means, coordinates, [41, 1600, 1408], 1)).dense().view(1, 256, 200, 176)
        )


class PointPillars(Detector):
    def __init__(self) -> None:
        super().__init__("pointpillars", ProposalNetwork(64, [(64, 2, 3, 1), (128, 2, 5, 2), (256, 2, 5, 4)], 128))
        self.linear, self.norm = nn.Linear(10, 64, bias=False), nn.BatchNorm1d(64, 1e-3)

    def from_above(self, voxels: Tensor, coordinates: Tensor, counts: Tensor) -> Tensor:
        places, size = voxels[:, :, :3], torch.tensor(self.settings["voxel_size"])
        centres = (coordinates[:, [3, 2, 1]] + 0.5) * size + torch.tensor(self.settings["point_range"][:3])
        means = places.sum(1, keepdim=True) / counts[:, None, None]
        is_point = torch.arange(self.settings["max_points"])[None, :, None] < counts[:, None, None]
        points = torch.cat([voxels, places - means, places - centres[:, None]], 2) * is_point
        pillars = self.norm(self.linear(points).permute(0, 2, 1)).permute(0, 2, 1).relu().amax(1)
        canvas = torch.zeros(64, 496 * 432)
        canvas[:, (coordinates[:, 2] * 432 + coordinates[:, 3]).long()] = pillars.t()
        return canvas.view(1, 64, 496, 432)


NETWORKS: dict[str, Callable[[], Detector]] = {"second_whole": Second, "pointpillars": PointPillars}


@torch.no_grad()
def build(name: str, points: Tensor) -> tuple[Detector, tuple[Tensor, ...]]:
    """Its statistics are fitted to the scan, so that activations stay near one and some anchors pass."""
    torch.manual_seed(0)
    model, settings = NETWORKS[name](), SETTINGS[name]
    voxels, cells, counts = PointToVoxel(
        settings["voxel_size"], settings["point_range"], 4, MOST_VOXELS, settings["max_points"]
    )(points)
    inputs = voxels, nn.functional.pad(cells, (1, 0)), counts
    for layer in model.eval().modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.train().momentum = 1.0
            nn.init.uniform_(layer.weight, 0.4, 0.8)
            nn.init.uniform_(layer.bias, -0.1, 0.3)
    classes, boxes, _ = model.network(model.from_above(*inputs))
    weakest = classes.view(6, 3, -1).amax(1).flatten().topk(CANDIDATES + 1).values[-2:].mean()
    model.network.heads[0].bias += torch.tensor(model.decoder.least_score).logit() - weakest
    model.network.heads[1].weight *= 0.5 / boxes.abs().max()
    return model.eval(), inputs


def write(name: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    scan = shutil.copyfile(SWEEPS / "kitti_000008.bin", folder / "scan.bin")
    model, inputs = build(name, torch.from_numpy(np.fromfile(scan, np.float32).reshape(-1, 4)))
    pith.spconv.export(model, inputs, folder / "model.onnx")
    (folder / "settings.json").write_text(json.dumps(SETTINGS[name] | {"max_voxels": MOST_VOXELS, "point_columns": 4}))
    with torch.no_grad():
        np.savez(folder / "expected.npz", **{key: value.numpy() for key, value in model(*inputs).items()})


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: python detectors.py OUT_DIR [NAME...]")
    for network in sys.argv[2:] or NETWORKS:
        write(network, Path(sys.argv[1]) / network)
