"""The recipes of docs/pictures.md, against the preprocessing of the packages that the models come from."""

import ast
import math
import re
import shlex
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from models import ROOT, command
from PIL import Image
from wheels import photos, unpacked

pytestmark = pytest.mark.long

RAPIDOCR, NUDENET = "rapidocr==3.10.0", "nudenet==3.4.2"
SIZES = [(500, 375), (333, 777), (1280, 720), (90, 41), (4032, 3024)]


@pytest.fixture(scope="module")
def cv2():
    sys.path.append(str(unpacked("opencv-python-headless==5.1.0.95")))
    return __import__("cv2")


def definitions(cv2, path, *names):
    """Those classes and functions of a file, without the imports of its package."""
    nodes = [node for node in ast.walk(ast.parse(path.read_text())) if getattr(node, "name", "") in names]
    scope = {"cv2": cv2, "np": np, "math": math}
    exec("from __future__ import annotations\n" + "\n".join(map(ast.unparse, nodes)), scope)
    return SimpleNamespace(**scope)


def given(name, model, size, folder):
    """A JPEG of that size, and the input that the manual's recipe makes of it."""
    (line,) = re.findall(
        rf"^pith pack {name}\.onnx (.*)", (ROOT / "docs/pictures.md").read_text().replace("\\\n", ""), re.M
    )
    command("pack", model, *shlex.split(line), "-o", folder / "m.pith")
    Image.open(photos() / "coffee.png").resize(size, Image.Resampling.LANCZOS).save(folder / "p.jpg", quality=95)
    command("run", folder / "m.pith", "-i", folder / "p.jpg")
    command("inputs", folder / "m.pith", "-i", folder / "p.jpg", "-o", folder / "given")
    return str(folder / "p.jpg"), np.load(next((folder / "given").iterdir()))


def assert_alike(ours, theirs, span):
    """OpenCV's bilinear filter does not widen when shrinking, so single pixels differ. The means of 8x8 hardly do."""
    assert ours.shape == theirs.shape
    difference = (ours - theirs)[0, :, : ours.shape[2] // 8 * 8, : ours.shape[3] // 8 * 8] * 255 / span
    assert np.abs(difference).mean() < 6
    assert np.abs(difference.reshape(3, -1, 8, difference.shape[2] // 8, 8).mean((2, 4))).mean() < 1


@pytest.mark.parametrize("size", SIZES)
def test_text_detector(cv2, size, tmp_path):
    package = unpacked(RAPIDOCR) / "rapidocr"
    path, ours = given("det", package / "models/PP-OCRv6_det_small.onnx", size, tmp_path)
    names = "resize_image_within_bounds", "reduce_max_side", "increase_min_side"
    bounded = definitions(cv2, package / "utils/process_img.py", *names).resize_image_within_bounds
    prepare = definitions(cv2, package / "ch_ppocr_det/utils.py", "DetPreProcess").DetPreProcess()
    assert_alike(ours, prepare(bounded(cv2.imread(path), 30, 2000)[0]), 2)


@pytest.mark.parametrize("size", [(200, 31), (90, 41), (1003, 60), (413, 48)])
def test_text_reader(cv2, size, tmp_path):
    package = unpacked(RAPIDOCR) / "rapidocr"
    path, ours = given("rec", package / "models/PP-OCRv6_rec_small.onnx", size, tmp_path)
    prepare = definitions(cv2, package / "ch_ppocr_rec/main.py", "resize_norm_img").resize_norm_img
    reader = SimpleNamespace(rec_image_shape=(3, 48, 320))
    assert_alike(ours, prepare(reader, cv2.imread(path), max(320 / 48, size[0] / size[1]))[None], 2)


@pytest.mark.parametrize("size", SIZES)
def test_yolo(cv2, size, tmp_path):
    package = unpacked(NUDENET) / "nudenet"
    path, ours = given("yolo", package / "320n.onnx", size, tmp_path)
    assert_alike(ours, definitions(cv2, package / "nudenet.py", "_read_image")._read_image(path)[0], 1)
