"""Trains a small spconv network to find cars in made-up scans, and writes lidar.pith and scan.bin."""

import argparse
from pathlib import Path

import spconv.pytorch as spconv
import torch
from spconv.pytorch.utils import PointToVoxel
from torch import Tensor, nn

import pith
import pith.spconv

VOXELS = {
    "voxel_size": [0.2, 0.2, 0.3],
    "point_range": [-25.6, -25.6, -2.1, 25.6, 25.6, 1.5],
    "max_points": 5,
    "max_voxels": 20000,
}
GRID = [12, 256, 256]
MAP_SIDE = 64
GROUND = -1.7


def synthesise() -> tuple[Tensor, Tensor]:
    """Casts rays at a road with cars, poles and walls. Returns points [N,4], and a map of the cells that show a car."""
    sizes = torch.tensor([[4.2, 1.8, 1.5]] * 9 + [[0.4, 0.4, 4.0]] * 8 + [[12.0, 0.4, 3.0]] * 3)
    sizes = torch.where(torch.rand(len(sizes), 1) < 0.5, sizes, sizes[:, [1, 0, 2]])
    spots = torch.polar(
        torch.cat([6 + 12 * torch.rand(17), 19 + 4 * torch.rand(3)]), 2 * torch.pi * torch.rand(len(sizes))
    )
    low = torch.stack(
        [spots.real - sizes[:, 0] / 2, spots.imag - sizes[:, 1] / 2, torch.full((len(sizes),), GROUND)], 1
    )
    pitch, yaw = torch.cartesian_prod(torch.linspace(-0.4, 0.05, 28), torch.linspace(0.001, 2 * torch.pi, 640)).T
    rays = torch.stack([pitch.cos() * yaw.cos(), pitch.cos() * yaw.sin(), pitch.sin()], 1)
    near, far = torch.stack([low / rays[:, None], (low + sizes) / rays[:, None]]).sort(0).values
    entry = torch.where((near.amax(2) < far.amin(2)) & (near.amax(2) > 0), near.amax(2), torch.inf)
    distance, target = torch.cat([entry, torch.where(rays[:, 2:] < 0, GROUND / rays[:, 2:], torch.inf)], 1).min(1)
    points = rays * (distance + 0.02 * torch.randn(len(rays)))[:, None]
    cars = torch.zeros(MAP_SIDE, MAP_SIDE)
    x, y = ((points[target < 9, :2] / 51.2 + 0.5) * MAP_SIDE).long().clamp(0, MAP_SIDE - 1).T
    cars[y, x] = 1
    return torch.cat([points, torch.rand(len(points), 1)], 1)[distance < 40], cars


def voxelise(points: Tensor) -> spconv.SparseConvTensor:
    voxels, cells, counts = PointToVoxel(
        VOXELS["voxel_size"], VOXELS["point_range"], 4, VOXELS["max_voxels"], VOXELS["max_points"]
    )(points)
    return spconv.SparseConvTensor(voxels.sum(1) / counts[:, None], nn.functional.pad(cells, (1, 0)), GRID, 1)


def network() -> nn.Module:
    def block(layer: nn.Module) -> nn.Module:
        return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())

    return spconv.SparseSequential(
        nn.BatchNorm1d(4),
        block(spconv.SubMConv3d(4, 8, 3)),
        block(spconv.SparseConv3d(8, 16, 2, 2)),
        block(spconv.SparseConv3d(16, 16, 2, 2)),
        spconv.ToDense(),
        nn.Flatten(1, 2),
        nn.Conv2d(48, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 1, 3, padding=1),
        nn.Sigmoid(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=200)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # On more, spconv's CPU results are wrong.
    torch.cuda.current_stream = lambda: argparse.Namespace(
        cuda_stream=0
    )  # Its backward pass asks for one even on the CPU.
    model = network()
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(arguments.steps):
        points, cars = synthesise()
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy(model(voxelise(points))[0, 0], cars, 1 + 3 * cars).backward()
        optimizer.step()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    exported = pith.spconv.export(model, voxelise(synthesise()[0]), arguments.folder / "lidar.onnx")
    pith.pack(exported, exported.with_suffix(".pith"), point_columns=4, **VOXELS)
    synthesise()[0].numpy().tofile(arguments.folder / "scan.bin")


if __name__ == "__main__":
    main()
