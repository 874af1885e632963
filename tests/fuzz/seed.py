"""Writes each fuzz target's first inputs, from the stored cases, ONNX's node tests and random graphs.

usage: seed.py FOLDER
"""

import io
import struct
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import scans
from onnx.backend.test.case import node
from random_graphs import RandomGraph

import pith

CASES = Path(__file__).resolve().parents[1] / "data" / "cases"
LARGEST = 40_000


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def main(folder):
    def add(target, contents):
        (folder / target).mkdir(parents=True, exist_ok=True)
        if len(contents) <= LARGEST:
            (folder / target / f"{len(contents)}-{sum(contents)}").write_bytes(contents)

    folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    models = [path.read_bytes() for path in CASES.glob("*/*/model.onnx")]
    models += [RandomGraph(seed).model.SerializeToString() for seed in range(1500)]
    for model in models + [case.model.SerializeToString() for case in node.collect_testcases(None)]:
        with suppress(pith.Error):
            add("pith", pith.pack(model, folder / "seed.pith").read_bytes())
            add("onnx", model)
    for target, pattern in (("pith", "model.pith"), ("encodings", "*.encodings"), ("npy", "*_0/input_0.pb")):
        for path in CASES.glob(f"*/*/{pattern}"):
            add(target, path.read_bytes())
    add(
        "encodings",
        b'{"encodings":[{"name":"image","output_dtype":"int8","y_scale":[1,2,3],"y_zero_point":1,"axis":1}]}',
    )
    points = np.random.default_rng(0).random((12, 4), np.float32) * 4
    for array in (points, points.T, points.astype(">f8"), points > 2, np.int64(3)):
        add("npy", npy(array))
    for scan in (points.tobytes(), npy(points), *(write(points) for write in scans.WRITERS.values())):
        add("points", struct.pack("Q9f4i4x", 0, 0.5, 0.5, 0.5, 0, 0, 0, 4, 4, 4, 3, 10, 4, 0) + scan)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
