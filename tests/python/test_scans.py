"""PCD and PLY files, models that take raw points, and boxes."""

import numpy as np
import pytest
import scans
from models import Graph, command
from PIL import Image

import pith

POINTS = np.random.default_rng(0).standard_normal((7, 4)).astype(np.float32)
POINTS[2, 0], POINTS[3] = np.nan, 0


def written(folder, name, change=bytes):
    (folder / name).write_bytes(change(scans.WRITERS[name](POINTS)))
    return folder / name


@pytest.mark.parametrize("name", scans.WRITERS)
def test_fields_are_chosen_by_name(tmp_path, name):
    path = written(tmp_path, name)
    np.testing.assert_array_equal(pith.read_points(path), POINTS)
    expected = np.stack([POINTS[:, 1], np.arange(7) % 3, POINTS[:, 3] / 4, np.full(7, -0.5)], 1)
    np.testing.assert_array_equal(pith.read_points(path, ["Y", "ring", "intensity/4", "-0.5"]), expected)
    with pytest.raises(pith.Error, match='no field "time", only "ring", "intensity", "z", "x", "y"'):
        pith.read_points(path, ["x", "time"])


@pytest.mark.parametrize("name", ["ascii.pcd", "ascii.ply"])
def test_text_as_an_editor_saves_it(tmp_path, name):
    path = written(
        tmp_path,
        name,
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n").replace(b" 0.0", b"\t+0.0") + b"\r\n",
    )
    np.testing.assert_array_equal(pith.read_points(path), POINTS)


def test_a_mesh_and_a_padded_page(tmp_path):
    mesh = written(tmp_path, "ascii.ply", lambda text: text.replace(b"face 0", b"face 1") + b"3 0 1 2\n")
    for path in (mesh, written(tmp_path, "binary.pcd", lambda data: data.ljust(4096, b"\0"))):
        np.testing.assert_array_equal(pith.read_points(path), POINTS)


@pytest.mark.parametrize("name", scans.WRITERS)
def test_a_cut_file_is_refused(tmp_path, name):
    whole = scans.WRITERS[name](POINTS)
    for length in (whole.index(b"\n") + 1, len(whole) - 90, len(whole) - 25):
        (tmp_path / name).write_bytes(whole[:length])
        assert "cut short" in command("points", tmp_path / name, "-o", tmp_path / "out.bin", status=1).stderr
    assert not (tmp_path / "out.bin").exists()


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("ascii.pcd", b"POINTS 7", b"POINTS 8", "8 POINTS, but its WIDTH and HEIGHT make 7"),
        ("ascii.pcd", b"SIZE 2 4", b"SIZE 4", "5 FIELDS, but 4 entries for SIZE"),
        ("ascii.pcd", b"TYPE U", b"TYPE F", 'field "ring" cannot have TYPE F and SIZE 2'),
        ("ascii.pcd", b" nan", b" 1,5", 'point 3 has "1,5" where a number should be'),
        ("ascii.pcd", b" nan", b"", "point 3 has 4 numbers, but the header lists 5"),
        ("ascii.pcd", b"ring", b"x", 'the field "x" twice'),
        ("binary.pcd", b"DATA binary", b"DATA zip", 'DATA are "zip"'),
        ("binary_compressed.pcd", b"SIZE 2", b"SIZE 4", "compressed data are of 154 bytes, but its points take 168"),
        ("binary_compressed.pcd", b"\x9a\0\0\0\3", b"\x9a\0\0\0\xff", "compressed data are damaged"),
        ("ascii.ply", b"vertex 7", b"vertex 6", "more than the 6 points"),
        ("binary_big_endian.ply", b"vertex 7", b"vertex 2000000000", "7 of its 2000000000 points"),
        ("binary_big_endian.ply", b"ushort", b"half", 'unknown type "half"'),
    ],
)
def test_an_inconsistent_file_is_refused(tmp_path, name, old, new, message):
    with pytest.raises(pith.Error, match=message):
        pith.read_points(written(tmp_path, name, lambda data: data.replace(old, new)))


@pytest.mark.parametrize("declared", [["N", 4], [1, "N", 4]])
def test_a_model_that_takes_raw_points(tmp_path, declared):
    g = Graph()
    model = g.save(tmp_path / "m.onnx", y := g.Neg(g.input((1,) * len(declared), declared, "points")))
    POINTS.tofile(tmp_path / "scan.bin")
    for given in (tmp_path / "scan.bin", f"points={tmp_path / 'scan.bin'}", written(tmp_path, "binary.pcd")):
        command("run", model, "-i", given, "-o", tmp_path)
        np.testing.assert_array_equal(np.load(tmp_path / f"{y}.npy").reshape(-1, 4), -POINTS)
    np.testing.assert_array_equal(pith.InferenceSession(model).run_points(None, POINTS)[0].reshape(-1, 4), -POINTS)
    assert (
        "names 3 columns, but the model takes 4"
        in command("run", model, "-i", given, "--fields", "x,y,z", status=1).stderr
    )


def test_boxes_are_printed_and_drawn(tmp_path):
    g = Graph()
    g.input((1, 4), ["N", 4], "points")
    results = {
        "boxes": np.float32([[5, 2, 0, 4, 2, 1.5, np.pi / 2]]),
        "scores": np.float32([0.9]),
        "labels": np.int64([1]),
    }
    for name, value in results.items():
        g.Identity(value)
        g.nodes[-1].output[0] = name
    (tmp_path / "labels.txt").write_text("car\nvan\n")
    np.float32([[0, -5, 0, 0], [10, 5, 0, 0]]).tofile(tmp_path / "scan.bin")
    flags = "--labels", tmp_path / "labels.txt", "--view", tmp_path / "view.png"
    printed = command("run", g.save(tmp_path / "m.onnx", *results), "-i", tmp_path / "scan.bin", *flags).stdout
    assert printed.splitlines()[-1].split() == ["0.90", "van", "5.00", "2.00", "0.00", "4.00", "2.00", "1.50", "1.57"]
    pixels = np.asarray(Image.open(tmp_path / "view.png")).astype(int)
    rows, columns = np.nonzero(pixels[..., 2] - pixels[..., 0] > 100)
    np.testing.assert_allclose([columns.min(), columns.max(), rows.min(), rows.max()], [400, 600, 100, 500], atol=1)


def test_each_point_has_its_voxel():
    points = np.float32([[0.5, 0.5, 0.5], [1.5, 0.5, 0.5], [9, 0, 0], [0.6, 0.1, 0.2], [0.5, 1.5, 0.5], [1.1, 0, 0]])
    *_, counts, ids = pith.voxelize_with_ids(points, [1] * 3, [0, 0, 0, 2, 2, 2], max_points=1, max_voxels=2)
    assert (counts.tolist(), ids.tolist()) == ([1, 1], [0, 1, -1, 0, -1, 1])
