"""Each line of the manual that starts with `pith` works, on stand-ins for the files that it names."""

import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import scans
from models import CASES, ROOT, Graph
from PIL import Image

import pith

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_of(page):
    blocks = "".join(re.findall("^```sh\n(.*?)^```", page.read_text(), re.S | re.M))
    return [shlex.split(line, comments=True)[1:] for line in re.findall("^pith .*", blocks.replace("\\\n", ""), re.M)]


def write_stand_ins(folder):
    g = Graph()
    x = g.input((1, 3, 32, 32), ["N", 3, "height", "width"], "x")
    classifier = g.model(g.Flatten(g.GlobalAveragePool(g.Conv(x, np.abs(g.noise(4, 3, 1, 1))))))
    g = Graph()
    ids, mask = (g.input(np.ones((1, 2), np.int64), [1, "sequence_length"], n) for n in ("input_ids", "attention_mask"))
    models = dict.fromkeys(("model", "resnet50", "det", "rec", "yolo"), classifier) | {
        "encoder": g.model(g.Mul(ids, mask))
    }
    for name, model in models.items():
        onnx.save(model, folder / f"{name}.onnx")
        pith.pack(folder / f"{name}.onnx")
    for name in ("smollm", "onnx"):
        (folder / name).mkdir()
        shutil.copy(folder / "encoder.onnx", folder / name / "model.onnx")
    (folder / "samples").mkdir()
    for name in ("photo.jpg", "cat.png", *(f"samples/{number}.png" for number in range(8))):
        Image.fromarray(g.rng.integers(0, 256, (30, 40, 3), np.uint8)).save(folder / name)
    np.save(folder / "sample.npy", g.noise(1, 3, 8, 8))
    (folder / "classes.txt").write_text("a\nb\nc\nd\n")
    shutil.copytree(CASES / "core" / "deconv_odd_height", folder / "case_folder")


def write_lidar_stand_ins(folder):
    g = Graph()
    features = g.input((2, 4), ["N", 4], "features")
    g.save(folder / "model.onnx", g.Relu(features), g.Identity(g.input(np.zeros((2, 4), np.int32), ["N", 4])))
    np.float32(g.rng.random((100, 4))).tofile(folder / "scan.bin")
    (folder / "scan.pcd").write_bytes(scans.pcd(g.noise(9, 4), "binary"))
    (folder / "classes.txt").write_text("car\n")


@pytest.mark.parametrize("page", [page for page in PAGES if commands_of(page)], ids=lambda page: page.name)
def test_command_lines(page, tmp_path, monkeypatch):
    (write_lidar_stand_ins if page.name == "lidar.md" else write_stand_ins)(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "build/default/python"))
    for words in commands_of(page):
        quick = ["--seconds", "0"] if words[0] == "bench" else []
        result = subprocess.run([sys.executable, "-m", "pith", *words, *quick], cwd=tmp_path, capture_output=True)
        assert result.returncode == 0, (words, result.stderr)
