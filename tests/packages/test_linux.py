import os

import numpy as np
import pytest
from models import Graph
from programs import output_of

import pith

pytestmark = pytest.mark.packages


def test_pkg_config(unpacked, digits, tmp_path):
    package = unpacked("linux-x64")
    environment = os.environ | {
        "PKG_CONFIG_PATH": str(package / "lib/pkgconfig"),
        "LD_LIBRARY_PATH": str(package / "lib"),
    }
    flags = output_of("pkg-config", "--cflags", "--libs", "pith", env=environment).split()
    output_of("gcc", package / "examples/minimal.c", *flags, "-o", tmp_path / "minimal")
    assert output_of(tmp_path / "minimal", digits, env=environment) == "one\n"


def test_the_face_example_maps_boxes_back_onto_the_frame(unpacked, tmp_path):
    package = unpacked("linux-x64")
    output_of("cmake", "-S", package / "examples", "-B", tmp_path, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={package}")
    output_of("cmake", "--build", tmp_path)
    g = Graph()
    brightest = g.ReduceMax(g.input((1, 3, 40, 40)), keepdims=0)
    boxes = g.Identity(np.float32([[[0.25, 0.25, 0.5, 0.5], [0.26, 0.25, 0.5, 0.5]]]))
    model = pith.pack(
        g.model(g.Mul(brightest, np.float32([[[0, 0.9], [0, 0.8]]])), boxes), tmp_path / "faces.pith", fit="letterbox"
    )
    frames = bytes(200 * 100 * 4) + b"\xff" * (200 * 100 * 4)
    assert output_of(tmp_path / "faces", model, 200, 100, input=frames) == "frame 1: 0.90 at (50, 0) to (100, 50)\n"
