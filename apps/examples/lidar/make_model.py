"""Trains a small spconv network to find cars in made-up scans, and writes lidar.pith, scan.bin and cars.txt."""

import argparse
from pathlib import Path
from typing import Any

import spconv.pytorch as spconv
import torch
from spconv.pytorch.utils import PointToVoxel
from torch import Tensor, nn

import pith
import pith.spconv

VOXELS: dict[str, Any] = {
    "voxel_size": [0.2, 0.2, 0.3],
    "point_range": [-25.6, -25.6, -2.1, 25.6, 25.6, 1.5],
    "max_points": 5,
    "max_voxels": 20000,
}
GRID = [12, 256, 256]
MAP_SIDE = 64
GROUND = -1.7
CAR = [4.2, 1.8, 1.5]
CARS = 9


def synthesise() -> tuple[Tensor, Tensor]:
    """Casts rays at a road with cars, poles and walls. Returns points [N,4], and each seen car's x, y, heading."""
    sizes = torch.tensor([CAR] * CARS + [[0.4, 0.4, 4.0]] * 8 + [[12.0, 0.4, 3.0]] * 3)
    headings = torch.pi * torch.rand(len(sizes))
    spots = torch.polar(
        torch.cat([6 + 12 * torch.rand(17), 19 + 4 * torch.rand(3)]), 2 * torch.pi * torch.rand(len(sizes))
    )
    pitch, yaw = torch.cartesian_prod(torch.linspace(-0.4, 0.05, 28), torch.linspace(0.001, 2 * torch.pi, 640)).T
    rays = torch.stack([pitch.cos() * yaw.cos(), pitch.cos() * yaw.sin(), pitch.sin()], 1)
    back = torch.polar(torch.ones(len(sizes)), -headings)  # Turns the scene so that an object lies along x.
    turned = torch.complex(rays[:, :1], rays[:, 1:2]) * back
    own_rays = torch.stack([turned.real, turned.imag, rays[:, 2:].expand(turned.shape)], 2)
    low = torch.stack([(spots * back).real, (spots * back).imag, GROUND + sizes[:, 2] / 2], 1) - sizes / 2
    near, far = torch.stack([low / own_rays, (low + sizes) / own_rays]).sort(0).values
    entry = torch.where((near.amax(2) < far.amin(2)) & (near.amax(2) > 0), near.amax(2), torch.inf)
    distance, target = torch.cat([entry, torch.where(rays[:, 2:] < 0, GROUND / rays[:, 2:], torch.inf)], 1).min(1)
    points = rays * (distance + 0.02 * torch.randn(len(rays)))[:, None]
    cars = torch.stack([spots.real, spots.imag, headings], 1)[:CARS][target.bincount(minlength=CARS)[:CARS] >= 20]
    return torch.cat([points, torch.rand(len(points), 1)], 1)[distance < 40], cars


def voxelise(points: Tensor) -> spconv.SparseConvTensor:
    voxels, cells, counts = PointToVoxel(
        VOXELS["voxel_size"], VOXELS["point_range"], 4, VOXELS["max_voxels"], VOXELS["max_points"]
    )(points)
    return spconv.SparseConvTensor(voxels.sum(1) / counts[:, None], nn.functional.pad(cells, (1, 0)), GRID, 1)


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()

        def sparse(layer: nn.Module) -> nn.Module:
            return spconv.SparseSequential(layer, nn.BatchNorm1d(layer.out_channels), nn.ReLU())

        def dense(inputs: int) -> nn.Module:
            return nn.Sequential(nn.Conv2d(inputs, 24, 3, padding=1), nn.BatchNorm2d(24), nn.ReLU())

        self.maps = spconv.SparseSequential(
            nn.BatchNorm1d(4),
            sparse(spconv.SubMConv3d(4, 8, 3)),
            sparse(spconv.SparseConv3d(8, 16, 2, 2)),
            sparse(spconv.SparseConv3d(16, 16, 2, 2)),
            spconv.ToDense(),
            nn.Flatten(1, 2),
            nn.Sequential(dense(48), dense(24), dense(24), dense(24), nn.Conv2d(24, 5, 1)),
        )
        self.decoder = pith.spconv.CenterDecoder(VOXELS["point_range"], least_score=0.4, overlap=0.05)

    def forward(self, voxels: spconv.SparseConvTensor) -> dict[str, Tensor]:
        """All cars have one size. They look alike from both ends, so the network gives twice the heading."""
        heatmap, offset, doubled = self.maps(voxels).split([1, 2, 2], 1)
        heading, ones = torch.atan2(doubled[:, 1:], doubled[:, :1]) / 2, torch.ones_like(heatmap)
        size = ones * torch.tensor(CAR).log().view(3, 1, 1)
        return self.decoder(
            heatmap, offset, ones * (GROUND + CAR[2] / 2), size, torch.cat([heading.cos(), heading.sin()], 1)
        )


def loss_of(maps: Tensor, cars: Tensor) -> Tensor:
    """The cells near a car's centre should be hot, and point to it."""
    cells = torch.stack(torch.meshgrid(*[torch.arange(MAP_SIDE)] * 2, indexing="xy"), 2)
    offsets = (cars[:, None, None, :2] / 51.2 + 0.5) * MAP_SIDE - cells
    distance, nearest = (offsets - 0.5).norm(dim=3).min(0)
    near = distance < 1.5
    doubled = 2 * cars[nearest[near], 2:]
    wanted = torch.cat([offsets.permute(1, 2, 0, 3)[near, nearest[near]], doubled.cos(), doubled.sin()], 1)
    heat = nn.functional.binary_cross_entropy_with_logits(maps[0], near.float(), reduction="sum") / near.sum()
    return heat + 3 * nn.functional.l1_loss(maps[1:, near].T, wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=1000)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)  # On more, spconv's CPU results are wrong.
    torch.cuda.current_stream = lambda: argparse.Namespace(
        cuda_stream=0
    )  # Its backward pass asks for one even on the CPU.
    model = Detector()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.03, total_steps=arguments.steps, pct_start=0.1)
    for _ in range(arguments.steps):
        points, cars = synthesise()
        optimizer.zero_grad()
        loss_of(model.maps(voxelise(points))[0], cars).backward()
        optimizer.step()
        schedule.step()

    arguments.folder.mkdir(parents=True, exist_ok=True)
    exported = pith.spconv.export(model, voxelise(synthesise()[0]), arguments.folder / "lidar.onnx")
    pith.pack(exported, exported.with_suffix(".pith"), point_columns=4, **VOXELS)
    points, cars = synthesise()
    points.numpy().tofile(arguments.folder / "scan.bin")
    (arguments.folder / "cars.txt").write_text("".join(f"{x:.1f} {y:.1f} {turn:.2f}\n" for x, y, turn in cars.tolist()))


if __name__ == "__main__":
    main()
