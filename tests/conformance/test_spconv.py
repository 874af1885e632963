"""pith.spconv.export and the voxeliser, against spconv itself."""

import os
import sys
from unittest.mock import patch

os.environ["OMP_NUM_THREADS"] = "1"  # On more threads, spconv's CPU results are wrong.

import numpy as np
import pytest
from models import ROOT, assert_close
from programs import output_of

import pith

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore")]
torch = pytest.importorskip("torch")
spconv = pytest.importorskip("spconv.pytorch")
export = pytest.importorskip("pith.spconv").export
PointToVoxel = pytest.importorskip("spconv.pytorch.utils").PointToVoxel
torch.set_num_threads(1)  # In case another test file loaded it first.
nn = torch.nn
GRID = [9, 14, 12]


def voxels(count, grid=GRID, batch=2, channels=4):
    cells = torch.randperm(batch * int(np.prod(grid)))[:count]
    return spconv.SparseConvTensor(
        torch.randn(count, channels), torch.stack(torch.unravel_index(cells, (batch, *grid)), 1).int(), grid, batch
    )


def by_spconv(module, *arguments):
    """With each bias added outside its layer, which refuses one on the CPU."""

    def forward(layer, x):
        y = layer._conv_forward(False, x, layer.weight, None)
        return y if layer.bias is None else y.replace_feature(y.features + layer.bias)

    with torch.no_grad(), patch.object(spconv.conv.SparseConvolution, "forward", forward):
        return module.eval()(*arguments)


def norm(channels):
    layer = nn.BatchNorm1d(channels)
    for values in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(values, 0.5, 1.5)
    return layer


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = spconv.SparseSequential(spconv.SubMConv3d(4, 7, 3, indice_key="a"), norm(7), nn.ReLU())
        self.block = spconv.SparseSequential(spconv.SubMConv3d(7, 7, 3, dilation=2, bias=False), norm(7))
        self.down = spconv.SparseSequential(
            spconv.SparseConv3d(7, 9, 3, 2, indice_key="down"), nn.LeakyReLU(), spconv.SubMConv3d(9, 11, 1)
        )
        self.up = spconv.SparseInverseConv3d(11, 5, 3, indice_key="down")
        self.tail = spconv.SparseSequential(
            spconv.SparseMaxPool3d(3, 2, 1),
            spconv.SparseConvTranspose3d(12, 3, (1, 3, 2), (1, 2, 2), (0, 1, 0)),
            spconv.ToDense(),
        )
        self.classes, self.head = nn.Linear(12, 2), nn.Conv2d(15, 4, 3)

    def forward(self, x):
        x = self.stem(x)
        x = x.replace_feature((self.block(x) + x).features.relu())
        x = x.replace_feature(torch.cat([x.features, self.up(self.down(x)).features], 1))
        dense = self.tail(x)
        batch, channels, depth, height, width = dense.shape
        return self.classes(x.features), self.head(dense.view(batch, channels * depth, height, width))


def test_every_kind_of_layer_at_other_voxel_counts(tmp_path):
    torch.manual_seed(0)
    module = UNet()
    session = pith.InferenceSession(export(module, voxels(100), tmp_path / "m.onnx"))
    assert module.training
    for x in map(voxels, (3, 40, 1500)):
        results = session.run(None, {"features": x.features.numpy(), "coordinates": x.indices.numpy()})
        assert_close(results, [y.numpy() for y in by_spconv(module, x)], 2e-4)


class Backbone(nn.Module):
    """Takes and returns a dict, as OpenPCDet's do."""

    def __init__(self):
        super().__init__()
        self.layers = spconv.SparseSequential(spconv.SparseConv3d(4, 6, 3, 2, 1), nn.ReLU(inplace=True))

    def forward(self, batch):
        mean = batch["voxels"].sum(1) / batch["voxel_num_points"].view(-1, 1).clamp_min(1)
        y = self.layers(spconv.SparseConvTensor(mean, batch["voxel_coords"].int(), GRID, batch["batch_size"]))
        batch.update(encoded=y, stride=2, spatial_features=y.dense())
        return batch


def test_a_module_of_dicts_runs_on_points(tmp_path):
    torch.manual_seed(0)
    size, extent = [0.1, 0.1, 0.2], [0, 0, 0, 1.2, 1.4, 1.8]

    def batch_of(points):
        stacked, cells, counts = PointToVoxel(size, extent, 4, 300, 3)(points)
        return {
            "voxels": stacked,
            "voxel_coords": nn.functional.pad(cells, (1, 0)).float(),
            "voxel_num_points": counts.float(),
            "batch_size": 1,
        }

    module, points = Backbone(), (2 * torch.rand(900, 4)).round(decimals=2)
    path = export(module, batch_of(torch.rand(30, 4)), tmp_path / "m.onnx")
    session = pith.InferenceSession(
        path, voxel_size=size, point_range=extent, max_points=3, max_voxels=300, point_columns=4
    )
    assert [port.name for port in session.get_outputs()] == [
        "encoded.features",
        "encoded.coordinates",
        "spatial_features",
    ]
    expected = by_spconv(module, batch_of(points))["spatial_features"]
    assert_close(session.run_points(["spatial_features"], points.numpy()), [expected.numpy()], 2e-4)
    for got, wanted in zip(
        pith.voxelize(points.numpy(), size, extent, 3, 300), PointToVoxel(size, extent, 4, 300, 3)(points), strict=True
    ):
        assert np.array_equal(got, wanted)


class Pillars(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = spconv.SparseSequential(
            spconv.SubMConv2d(4, 5, 3),
            spconv.SparseConv2d(5, 3, 2, 2, indice_key="a"),
            spconv.SparseInverseConv2d(3, 2, 2, indice_key="a"),
        )

    def forward(self, image):
        return self.layers(spconv.SparseConvTensor.from_dense(image)).dense(channels_first=False)


def test_two_axes_from_a_dense_tensor(tmp_path):
    module, image = Pillars(), voxels(60, [10, 12]).dense(False)
    session = pith.InferenceSession(export(module, voxels(9, [10, 12]).dense(False), tmp_path / "m.onnx"))
    assert_close(session.run(None, {"image": image.numpy()}), [by_spconv(module, image).numpy()], 2e-4)


def test_a_frozen_voxel_count_is_caught(tmp_path):
    class Frozen(Backbone):
        def forward(self, x):
            return self.layers(x).dense() / len(x.features)

    with pytest.raises(pith.Error, match="tracing freezes"):
        export(Frozen(), voxels(50), tmp_path / "m.onnx")
    assert list(tmp_path.iterdir()) == []


def test_the_lidar_example_finds_the_objects(tmp_path):
    output_of(sys.executable, ROOT / "apps/examples/lidar/make_model.py", tmp_path, "--steps", 60)
    report = output_of(
        ROOT / "build/default/bin/birds_eye", tmp_path / "lidar.pith", tmp_path / "scan.bin", tmp_path / "view.ppm"
    )
    assert int(report.split()[0]) > 50
    assert (tmp_path / "view.ppm").read_bytes().startswith(b"P6")
