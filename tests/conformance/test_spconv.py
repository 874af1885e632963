"""pith.spconv.export and the voxeliser, against spconv itself."""

import contextlib
import os
import re
import sys
from unittest.mock import patch

os.environ["OMP_NUM_THREADS"] = "1"  # On more threads, spconv's CPU results are wrong.

import numpy as np
import onnx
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


def test_a_grid_that_is_computed_from_the_data_is_refused(tmp_path):
    class Fitted(Backbone):
        def forward(self, features, cells):
            return self.layers(spconv.SparseConvTensor(features, cells, (cells.amax(0)[1:] + 3).tolist(), 2)).features

    x = voxels(900)
    with pytest.raises(pith.Error, match="computes its grid from the data"):
        export(Fitted(), (x.features, x.indices), tmp_path / "m.onnx")
    with pytest.warns(UserWarning, match="computes its grid"):
        export(Fitted(), (x.features, x.indices), tmp_path / "m.onnx", check=False)


def test_outputs_drops_a_branch_with_its_inputs(tmp_path):
    class Trainable(nn.Module):
        def __init__(self):
            super().__init__()
            self.wanted, self.other = spconv.SubMConv3d(4, 3, 3), spconv.SparseConv3d(4, 4, 2, 2)

        def forward(self, batch):
            x = spconv.SparseConvTensor(batch["features"], batch["cells"], GRID, 2)
            spread = torch.linalg.eigvalsh(batch["points"].T @ batch["points"])  # ONNX has no such operator.
            return {
                "kept": self.wanted(x).features,
                "loss": self.other(x.replace_feature(x.features * spread)).features,
            }

    def batch_of(x):
        return {"features": x.features, "cells": x.indices, "points": torch.rand(500, 4)}

    module, batch = Trainable(), batch_of(voxels(70))
    path = export(module, batch_of(voxels(30)), tmp_path / "m.onnx", outputs=["kept"])
    assert [node.op_type for node in onnx.load(path).graph.node if node.domain] == ["SparseConv"]
    results = pith.InferenceSession(path).run(None, {name: batch[name].numpy() for name in ("features", "cells")})
    assert_close(results, [by_spconv(module, batch)["kept"].numpy()], 2e-4)
    with pytest.raises(pith.UnsupportedError, match="linalg_eig"):
        export(module, batch, tmp_path / "m.onnx")


class DynamicEncoder(Backbone):
    def forward(self, points):
        cells, rows, counts = torch.unique((points[:, :3] * 8).long(), dim=0, return_inverse=True, return_counts=True)
        zeros = points.new_zeros((cells.shape[0], 2))
        means = zeros.clone().index_add_(0, rows, points[:, :2], alpha=2) / counts[:, None]
        spread = rows[:, None].expand(-1, 2)
        largest = zeros.scatter_reduce(0, spread, -points[:, 2:], "amax", include_self=False)
        features = torch.cat([means + zeros.scatter_reduce(0, spread, points[:, 2:], "mean"), largest], 1)
        return self.layers(spconv.SparseConvTensor(features, nn.functional.pad(cells, (1, 0)).int(), GRID, 1)).dense()


def test_a_dynamic_voxel_encoder_on_an_offset_view(tmp_path):
    module, points = DynamicEncoder(), torch.rand(2000, 4)
    session = pith.InferenceSession(export(module, torch.rand(300, 6)[7:, 1:5], tmp_path / "m.onnx"))
    assert_close(session.run_points(None, points.numpy()), [by_spconv(module, points).numpy()], 2e-4)


def test_coordinates_that_are_an_offset_view(tmp_path):
    module, x = spconv.SparseSequential(spconv.SubMConv3d(4, 3, 3), spconv.ToDense()), voxels(80)
    example = spconv.SparseConvTensor(torch.randn(90, 9)[10:, 2:6], torch.cat([x.indices * 0, x.indices])[80:], GRID, 2)
    session = pith.InferenceSession(export(module, example, tmp_path / "m.onnx"))
    results = session.run(None, {"features": x.features.numpy(), "coordinates": x.indices.numpy()})
    assert_close(results, [by_spconv(module, x).numpy()], 2e-4)


def test_pools_and_sums_against_dense_arithmetic(tmp_path):
    """spconv has no average pool for the CPU, and its global one keeps only the first channel."""
    from spconv.pytorch.functional import sparse_add

    class Pooled(nn.Module):
        def __init__(self):
            super().__init__()
            self.pool, self.shift = spconv.SparseAvgPool3d(3, 2, 1), spconv.SparseMaxPool3d(3, 1, 1)
            self.wholes = nn.ModuleList([spconv.SparseGlobalAvgPool(), spconv.SparseGlobalMaxPool()])

        def forward(self, x):
            total = sparse_add(x, self.shift(x))
            return self.pool(x).dense(), total.features, total.indices, *(pool(x) for pool in self.wholes)

    module, x = Pooled(), voxels(150)
    session = pith.InferenceSession(export(module, voxels(40), tmp_path / "m.onnx"))
    results = session.run(None, {"features": x.features.numpy(), "coordinates": x.indices.numpy()})
    sums, counts = (nn.functional.avg_pool3d(y.dense(), 3, 2, 1) for y in (x, x.replace_feature(x.features * 0 + 1)))
    total, scans = sparse_add(x, module.shift(x)), [x.features[x.indices[:, 0] == number] for number in (0, 1)]
    wholes = [torch.stack([reduce(rows, 0) for rows in scans]) for reduce in (torch.mean, torch.amax)]
    expected = [(sums / counts).nan_to_num(), total.features, total.indices, *wholes]
    assert_close(results, [y.detach().numpy() for y in expected], 2e-4)


def test_each_points_voxel_is_spconvs():
    points, settings = 2 * torch.rand(900, 4), ([0.3, 0.3, 0.4], [0, 0, 0, 1.2, 1.5, 1.6])
    expected = PointToVoxel(*settings, 4, 50, 3).generate_voxel_with_id(points)[3]
    assert np.array_equal(pith.voxelize_with_ids(points.numpy(), *settings, 3, 50)[3], expected)


def decoded_by_pith(decoder, maps, path):
    return pith.InferenceSession(export(decoder, tuple(maps), path)).run(
        None, {port.name: x.numpy() for port, x in zip(onnx.load(path).graph.input, maps, strict=True)}
    )


def test_anchor_decoding_against_a_plain_loop(tmp_path):
    torch.manual_seed(0)
    anchors, headings, extent = [(3.9, 1.6, 1.56, -1.78), (0.8, 0.6, 1.73, -0.6)], [0, 1.57], [0, -40, -3, 70, 40, 1]
    maps = [torch.randn(1, 4 * n, 5, 6) / 2 for n in (3, 7, 2)]
    expected = []
    for y, x, a in np.ndindex(5, 6, 4):
        logits, (dx, dy, dz, *sizes, turn), sides = (m[0, :, y, x].view(4, -1)[a].double().numpy() for m in maps)
        long, wide, high, bottom = anchors[a // 2]
        centre = [
            x * 14 + dx * np.hypot(long, wide),
            y * 20 - 40 + dy * np.hypot(long, wide),
            bottom + high * (0.5 + dz),
        ]
        heading = (headings[a % 2] + turn - 0.78539) % np.pi + 0.78539 + np.pi * sides.argmax()
        expected.append(
            (1 / (1 + np.exp(-logits.max())), logits.argmax(), [*centre, *np.exp(sizes) * [long, wide, high], heading])
        )
    scores, labels, boxes = zip(*sorted((row for row in expected if row[0] >= 0.6), reverse=True)[:30], strict=True)
    decoder = pith.spconv.AnchorDecoder(extent, anchors, least_score=0.6, overlap=1, candidates=30)
    assert_close(
        decoded_by_pith(decoder, maps, tmp_path / "m.onnx"), [np.float32(boxes), np.float32(scores), np.int64(labels)]
    )


def test_centre_decoding_of_two_peaks(tmp_path):
    heatmap, offset, z, size, rotation, velocity = maps = [torch.zeros(1, n, 4, 8) for n in (3, 2, 1, 3, 2, 2)]
    heatmap -= 9
    heatmap[0, 2, 1, 5], heatmap[0, 0, 1, 6], heatmap[0, 1, 3, 0] = 2, 1, 0  # The second lies in the first one's box.
    for tensor, values in (
        (offset, [0.5, 0.25]),
        (z, [-1]),
        (size, [2, 1, 0]),
        (rotation, [-1, 0.1]),
        (velocity, [3, 4]),
    ):
        tensor += torch.tensor(values).view(-1, 1, 1)
    rest = [-1, np.e**2, np.e, 1, np.arctan2(0.1, -1), 3, 4]
    expected = [np.float32([[3, -3.5, *rest], [-7, 0.5, *rest]]), np.float32([0.8807971, 0.5]), np.int64([2, 1])]
    decoder = pith.spconv.CenterDecoder([-8, -6, -3, 8, 2, 1])
    assert_close(decoded_by_pith(decoder, maps, tmp_path / "m.onnx"), expected)
    heatmap -= 20
    assert [x.shape for x in decoded_by_pith(decoder, maps, tmp_path / "m.onnx")] == [(0, 9), (0,), (0,)]


def test_the_lidar_example_finds_the_cars(tmp_path):
    output_of(sys.executable, ROOT / "apps/examples/lidar/make_model.py", tmp_path, "--steps", 250)
    report = output_of(
        ROOT / "build/default/bin/birds_eye", tmp_path / "lidar.pith", tmp_path / "scan.bin", tmp_path / "view.ppm"
    )
    found = np.array([line.split()[2:4] for line in report.splitlines()], float)
    distances = np.linalg.norm(found[:, None] - np.loadtxt(tmp_path / "cars.txt")[:, :2], axis=2)
    assert min((distances.min(0) < 1.5).mean(), (distances.min(1) < 1.5).mean()) >= 0.5
    assert (tmp_path / "view.ppm").read_bytes().startswith(b"P6")


def test_the_manuals_export_gives_boxes(tmp_path):
    class Head(nn.Conv2d):
        def forward(self, x):
            return super().forward(x.dense().flatten(1, 2)).split([2, 14, 4], 1)

    (code,) = re.findall("^```python\n(# Needs PyTorch.*?)^```", (ROOT / "docs/lidar.md").read_text(), re.S | re.M)
    with contextlib.chdir(tmp_path):
        exec(code, {"trained": Head(36, 20, 1), "example": voxels(50, batch=1)})
    outputs = pith.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert [port.name for port in outputs] == ["boxes", "scores", "labels"]
