import json
import resource
import shutil

import numpy as np
import onnx
import pytest
from models import CASES, DIGITS, Graph, command
from PIL import Image, ImageOps


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.pith"
    command(
        "pack",
        DIGITS / "digits.onnx",
        "-o",
        path,
        "--labels",
        DIGITS / "labels.txt",
        "--fit",
        "crop",
        "--meta",
        "a=1",
        "--meta",
        "b=2",
    )
    return path


@pytest.fixture
def echo(tmp_path):
    """Runs a model that returns its input."""

    def run(file, shape, *flags, status=0):
        g = Graph()
        model = g.save(tmp_path / "echo.onnx", g.Identity(g.input((1,), shape, "x")))
        result = command("run", model, "-i", file, "-o", tmp_path / "out", *flags, status=status)
        return result.stderr if status else np.load(tmp_path / "out" / "t0_0.npy")

    return run


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
def test_run_names_the_digit(digits, tmp_path, suffix):
    Image.open(DIGITS / "digit.png").save(tmp_path / f"digit.{suffix}")
    lines = command("run", digits, "-i", tmp_path / f"digit.{suffix}", "--top", 2).stdout.splitlines()
    assert len(lines) == 3
    assert "seven" in lines[1]


def photo():
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (45, 60, 3), np.uint8))


@pytest.mark.parametrize("size", [(16, 20), (70, 90), (45, 60)])
def test_pictures_are_resized_as_pillow_does(echo, tmp_path, size):
    photo().save(tmp_path / "p.png")
    expected = [
        np.asarray(plane.convert("F").resize(size[::-1], Image.Resampling.BILINEAR)) for plane in photo().split()
    ]
    np.testing.assert_allclose(echo(tmp_path / "p.png", [1, 3, *size], "--scale", 1)[0], expected, atol=1e-3)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_photos_are_turned_upright(echo, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    photo().save(tmp_path / "p.jpg", exif=exif, subsampling=0)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "p.jpg")))
    np.testing.assert_allclose(echo(tmp_path / "p.jpg", [1, "h", "w", 3], "--scale", 1)[0], expected, atol=3)


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.float64, lambda x: x.astype(">f4")])
def test_npy_files_as_people_have_them(echo, tmp_path, convert):
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.save(tmp_path / "x.npy", convert(x))
    assert np.array_equal(echo(f"x={tmp_path / 'x.npy'}", x.shape), x)


@pytest.mark.parametrize("suffix", ["npy", "png", "jpg", "bmp"])
def test_a_cut_input_is_refused(echo, tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    np.save(path, np.zeros((1, 3, 45, 60), np.float32)) if suffix == "npy" else photo().save(path)
    path.write_bytes(path.read_bytes()[:1500])
    assert path.name in echo(path, [1, 3, 45, 60], status=1)


def test_a_wrong_name_lists_the_right_ones(digits):
    assert 'no input "image"; it takes "picture"' in command("run", digits, "-i", "image=x.png", status=1).stderr
    assert 'input "picture" (float32 [N,1,32,32]) is missing' in command("run", digits, status=1).stderr


@pytest.mark.parametrize(
    "arguments", [["run"], ["fly"], ["pack", "m.onnx", "--fit", "squash"], ["bench", "m.pith", "--threads", "0"]]
)
def test_wrong_usage_exits_with_2(arguments):
    assert command(*arguments, status=2).stdout == ""


def test_a_pack_that_cannot_be_written_leaves_the_old_file(tmp_path):
    (tmp_path / "m.pith").write_bytes(b"old")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert (
        "cannot write"
        in command(
            "pack", DIGITS / "digits.onnx", "-o", tmp_path / "m.pith", status=1, preexec_fn=limit_file_size
        ).stderr
    )
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_inspect(digits):
    report = json.loads(command("inspect", digits, "--json").stdout)
    assert report["inputs"] == [{"name": "picture", "type": "float32", "shape": ["N", 1, 32, 32]}]
    assert (report["metadata"], report["labels"][7], report["picture"]["fit"]) == (
        {"a": "1", "b": "2"},
        "seven",
        "crop",
    )
    assert [layer["op"] for layer in report["layers"]].count("Conv") == 5
    assert "depthwise" in command("inspect", digits).stdout


def test_bench(digits):
    report = json.loads(command("bench", digits, "--json", "--profile", "--seconds", 0).stdout)
    assert 0 < report["median_ms"] <= report["p99_ms"] <= report["max_ms"]
    assert all(node["mean_ms"] > 0 for node in report["profile"] if node["op"] == "Conv")


def test_verify_finds_a_wrong_value_unless_the_case_allows_it(tmp_path):
    case = shutil.copytree(CASES / "core" / "deconv_odd_height", tmp_path / "case")
    file = case / "test_data_set_0" / "output_0.pb"
    expected = onnx.numpy_helper.to_array(onnx.load_tensor(file)).copy()
    expected.flat[3] += 0.01
    onnx.save_tensor(onnx.numpy_helper.from_array(expected), file)
    report = json.loads(command("verify", case, CASES / "core" / "deconv_odd_height", "--json", status=1).stdout)
    assert (report["passed"], report["failed"]) == (1, 1)
    assert "1 of" in report["cases"][0]["reason"]
    (case / "data.json").write_text('{"rtol": 0, "atol": 0.02}')
    command("verify", case)
