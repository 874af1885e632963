"""Sparse models as their users meet them: bad coordinates, other grids and point clouds."""

import numpy as np
import onnx
import pytest
from models import CASES, Graph, assert_close, command, reference

import pith

SETTINGS = {"voxel_size": (0.1, 0.1, 0.2), "point_range": (0, -2, -1, 4.8, 2, 3.2), "max_points": 3, "max_voxels": 700}


def case(name):
    folder = CASES / "sparse" / name
    tensors = [onnx.load_tensor(path) for path in sorted(folder.glob("test_data_set_0/input_*.pb"))]
    return folder / "model.onnx", {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}


@pytest.mark.parametrize(
    ("name", "features", "coordinates"),
    [
        ("nvidia_unet", "0", "coordinates"),
        ("aimet_pointwise", "features", "indices"),
        ("autoware_backbone", "voxel_features", "coors"),
    ],
)
def test_bad_rows_are_named_and_the_session_goes_on(name, features, coordinates):
    model, feed = case(name)
    session = pith.InferenceSession(model)
    before = session.run(None, feed)
    sites, count = feed[coordinates], len(feed[coordinates])

    def with_row_7(row):
        return {coordinates: np.vstack([sites[:7], np.int32([row]), sites[8:]])}

    for change, message in [
        (with_row_7(sites[2]), "row 7 .* duplicate of row 2"),
        (with_row_7([0, 1, -1, 1]), "row 7 .* outside the grid"),
        (with_row_7([0, 1, 1, 2**31 - 1]), "row 7 .* outside the grid"),
        (with_row_7([1, 1, 1, 1]), "row 7 .* outside the batch of 1"),
        ({features: feed[features][:-1]}, f"row {count - 1} has no features"),
        ({coordinates: sites[:-1]}, f"row {count - 1} has no coordinates"),
        ({coordinates: sites[:0]}, "row 0 has no coordinates"),
    ]:
        with pytest.raises(pith.Error, match=message):
            session.run(None, feed | change)
        assert session.run(None, feed)[0].tobytes() == before[0].tobytes()
    assert pith.InferenceSession(model, threads=2).run(None, feed)[0].tobytes() == before[0].tobytes()


def sparse_layer(grid, **attributes):
    g = Graph()
    rows, sites = g.input((0, 1), ["N", 1], "features"), g.input(np.zeros((0, 4), np.int32), ["N", 4], "coordinates")
    geometry = {"rule": "submanifold", "kernel_size": [3, 3, 3], "grid": grid, "batch_size": 1} | attributes
    return g, g.SparseConv(rows, sites, np.ones((1, 3, 3, 3, 1), np.float32), outputs=2, domain="pith", **geometry)


def test_memory_does_not_follow_the_grid():
    g, (sums, _) = sparse_layer([10**6] * 3)
    sites = [[0, 999999, 5, 999999], [0, 0, 0, 0], [0, 999998, 4, 999999]]
    assert pith.InferenceSession(g.model(sums)).run(None, {"features": [[1], [10], [100]], "coordinates": sites})[
        0
    ].tolist() == [[101], [10], [101]]


def test_the_grid_flag_carries_through_every_layer():
    g, (sums, sites) = sparse_layer([4, 4, 4], rule="regular", stride=[2, 2, 2], padding=[1, 1, 1])
    model = g.model(g.SparseToDense(sums, sites, domain="pith", grid=[2, 2, 2], batch_size=1))
    (dense,) = pith.InferenceSession(model, grid=(4, 4, 9)).run(
        None, {"features": [[3]], "coordinates": [[0, 0, 2, 8]]}
    )
    assert (dense.shape, np.argwhere(dense == 3).tolist()) == ((1, 1, 2, 2, 5), [[0, 0, 0, 1, 4]])
    assert pith.InferenceSession(case("nvidia_backbone")[0], grid=(37, 80, 64)).get_outputs()[0].shape == [
        1,
        64,
        16,
        20,
    ]
    assert pith.InferenceSession(case("aimet_example")[0], grid=(10, 11, 12)).get_outputs()[0].shape == [1, 3, 5, 6, 7]
    with pytest.raises(pith.UnsupportedError, match="cannot adapt"):
        pith.InferenceSession(case("autoware_backbone")[0], grid=(64, 40, 21))


def test_aimet_layers_take_a_dense_tensor():
    sparse, dense = Graph(), Graph()
    x, weights = sparse.noise(2, 3, 4, 5, 6), sparse.noise(7, 2, 2, 2, 3)
    rows = sparse.SparseConvolution(
        sparse.input(x), weights, domain="spconv", kernel_size=[2, 2, 2], input_spatial_shape=[4, 5, 6], batch_size=2
    )
    results = pith.InferenceSession(sparse.model(sparse.ScatterDense(rows, domain="spconv"))).run(None, sparse.feed)
    expected = dense.model(dense.Conv(dense.input(x), weights.transpose(0, 4, 1, 2, 3)))
    assert_close(results, reference(expected).run(None, dense.feed))
    with pytest.raises(pith.UnsupportedError, match="row by row"):
        pith.InferenceSession(sparse.model(sparse.Flatten(rows)))


def scan(columns=5):
    """Half of the points lie on the boundaries of voxels."""
    points = np.random.default_rng(0).normal([2, 0, 0, 0, 0], [1, 1, 0.2, 1, 1], (4000, 5)).astype(np.float32)
    points[::2] = points[::2].round(1)
    points[5, 0], points[6, 2] = np.nan, np.inf
    return points[:, :columns].copy()


def voxelize_plainly(points, voxel_size, point_range, max_points, max_voxels):
    low, high, size = np.float32(point_range[:3]), np.float32(point_range[3:]), np.float32(voxel_size)
    members = {}
    for point, cell in zip(points, np.floor((points[:, :3] - low) / size), strict=True):
        key = tuple(cell[::-1])
        if ((cell >= 0) & (cell < ((high - low) / size).round())).all() and (
            key in members or len(members) < max_voxels
        ):
            members[key] = [*members.get(key, []), point][:max_points]
    stacked = [np.pad(kept, [(0, max_points - len(kept)), (0, 0)]) for kept in members.values()]
    return np.float32(stacked), np.int32(list(members)), np.int32([len(kept) for kept in members.values()])


def test_the_voxeliser_equals_a_plain_loop():
    for got, wanted in zip(pith.voxelize(scan(), **SETTINGS), voxelize_plainly(scan(), **SETTINGS), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
    assert [x.shape for x in pith.voxelize(scan()[:0], **SETTINGS)] == [(0, 3, 5), (0, 3), (0,)]


@pytest.mark.parametrize("suffix", ["bin", "npy"])
def test_a_scan_is_averaged_and_given_a_batch_column(tmp_path, suffix):
    g = Graph()
    rows, sites = g.input(np.zeros((0, 4), np.float16), ["N", 4]), g.input(np.zeros((0, 4), np.int64), ["N", 4])
    model = pith.pack(g.model(g.Identity(rows), g.Identity(sites)), tmp_path / "m.pith", point_columns=5, **SETTINGS)
    path = tmp_path / f"scan.{suffix}"
    scan().tofile(path) if suffix == "bin" else np.save(path, scan())
    command("run", model, "-i", path, "-o", tmp_path)
    stacked, cells, counts = voxelize_plainly(scan(), **SETTINGS)
    np.testing.assert_allclose(
        np.load(tmp_path / "t0_0.npy"), stacked.sum(1)[:, :4] / counts[:, None], rtol=1e-3, atol=1e-6
    )
    assert np.array_equal(np.load(tmp_path / "t1_0.npy"), np.pad(cells, [(0, 0), (1, 0)]))


def test_a_model_that_averages_for_itself_gets_the_points():
    session = pith.InferenceSession(
        case("autoware_voxels")[0],
        point_columns=4,
        **SETTINGS | {"point_range": (0, -1.8, -1, 2.8, 1.8, 3.2), "max_points": 4},
    )
    voxels = voxelize_plainly(scan(4), **SETTINGS | {"point_range": (0, -1.8, -1, 2.8, 1.8, 3.2), "max_points": 4})
    assert_close(
        session.run_points(None, scan(4)),
        session.run(None, dict(zip(["voxels", "coors", "num_points_per_voxel"], voxels, strict=True))),
    )


def test_the_layout_of_a_scan_is_never_guessed(tmp_path):
    model = case("nvidia_backbone")[0]
    scan(4)[:7].tofile(tmp_path / "scan.bin")
    assert "--point-columns" in command("run", model, "-i", tmp_path / "scan.bin", status=1).stderr
    with pytest.raises(pith.Error, match="also need --point-columns"):
        pith.pack(model, tmp_path / "m.pith", **SETTINGS)
    pith.pack(model, tmp_path / "m.pith", point_columns=5, **SETTINGS)
    assert (
        "not whole points of 5 floats"
        in command("run", tmp_path / "m.pith", "-i", tmp_path / "scan.bin", status=1).stderr
    )
