"""Packs small models that together use every runtime op, beside outputs from outside Pith.

usage: write_format_cases.py FOLDER, which holds a folder for each version of the format, as tests/data/cases does.
Run it for a new version or a new op. Files that exist are never rewritten.
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from models import CASES, Graph, reference
from onnx import numpy_helper

import pith

f32 = np.float32


def layers(g):
    x = g.Conv(g.input((1, 3, 12, 12), ["N", 3, "H", "W"]), g.noise(8, 3, 3, 3), g.noise(8), pads=[1] * 4)
    x = g.Relu(g.Add(x, g.Conv(g.Conv(x, g.noise(8, 1, 3, 3), group=8, pads=[1] * 4), g.noise(8, 8, 1, 1))))
    x = g.ConvTranspose(
        g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2], ceil_mode=1), g.noise(8, 4, 2, 2), strides=[2, 2]
    )
    x = g.Resize(g.Pad(x, [0, 0, 1, 1, 0, 0, 1, 1], mode="edge"), None, f32([1, 1, 1.5, 1.5]), mode="linear")
    rows = g.LayerNormalization(g.Flatten(g.ReduceMean(x, [2, 3])), g.noise(4), g.noise(4))
    return x, g.Softmax(g.Gemm(rows, g.noise(4, 5))), g.ArgMax(rows, axis=1)


def movement(g):
    x = g.input((2, 6), ["N", 6])
    left, right = g.Split(x, axis=1, num_outputs=2, outputs=2)
    joined = g.Concat(g.Tile(right, [1, 2]), g.Slice(left, [2], [0], [1], [-1]), axis=1)
    counts = g.Range(np.int64(0), g.Gather(g.Shape(x), np.int64(0)), np.int64(1))
    cube = g.Expand(g.Unsqueeze(g.Reshape(joined, [-1, 4]), [1]), [1, 3, 1])
    placed = g.ScatterElements(x, g.Unsqueeze(counts, [1]), g.Slice(x, [5], [6], [1]), axis=1, reduction="add")
    positive = g.Greater(x, f32(0))
    chosen = g.Where(positive, g.CumSum(x, np.int64(1)), g.Cast(g.Cast(x, to=6), to=1))
    return (
        g.Transpose(cube, perm=[2, 0, 1]),
        placed,
        chosen,
        g.NonZero(positive),
        g.Squeeze(g.Slice(x, [0], [1], [1]), [1]),
    )


def sequences(g):
    x = g.input((5, 2, 4))
    attended = g.MatMul(g.Softmax(g.Add(g.MatMul(x, g.Transpose(x, perm=[0, 2, 1])), g.noise(2))), x)
    lstm = g.LSTM(x, g.noise(1, 12, 4), g.noise(1, 12, 3), g.noise(1, 24), hidden_size=3)
    gru = g.GRU(x, g.noise(2, 9, 4), g.noise(2, 9, 3), hidden_size=3, direction="bidirectional")
    is_unit = g.Less(g.RandomUniformLike(x), f32(1))
    return attended, lstm, gru, g.MatMul(x, g.input((4, 3))), g.DFT(g.input((1, 6, 2))), is_unit


def detection(g):
    corners = np.sort(g.rng.random((1, 9, 2, 2), f32) * 6, axis=2).reshape(1, 9, 4)
    boxes, scores = g.input(corners), g.input((1, 2, 9))
    kept = g.NonMaxSuppression(boxes, scores, [4], f32([0.3]), f32([-1]))
    regions = g.RoiAlign(g.input((1, 2, 7, 7)), g.Squeeze(boxes, [0]), [0] * 9, output_height=2, output_width=2)
    return kept, regions, *g.TopK(scores, [3], outputs=2)


def control(g):
    x = g.input((3,))
    first, second, body = Graph(prefix="a"), Graph(prefix="b"), Graph(prefix="c")
    branches = {"then_branch": first.graph(first.Exp(x)), "else_branch": second.graph(second.Unsqueeze(x, [0]))}
    y = g.If(g.input(np.array(True)), **branches)
    _, going, carried = body.input(np.int64(0)), body.input(np.array(True)), body.input((3,))
    step = body.graph(body.Identity(going), body.Add(carried, x), body.Neg(carried))
    return (
        y,
        *g.Loop(np.int64(4), np.array(True), x, body=step, outputs=2),
        g.SequenceAt(g.SplitToSequence(x), g.input(np.int64(1))),
    )


def quantized(g):
    def rounded(x, scale):
        return g.DequantizeLinear(g.QuantizeLinear(x, f32(scale), np.uint8(120)), f32(scale), np.uint8(120))

    def weights(*shape):
        return g.DequantizeLinear(g.rng.integers(-127, 128, shape, np.int8), f32(1 / 256))

    x = rounded(g.input((1, 8, 6, 6)), 0.03)
    y = rounded(g.Add(rounded(g.Conv(x, weights(8, 8, 3, 3), g.noise(8), pads=[1] * 4), 0.07), x), 0.08)
    y = rounded(g.Conv(rounded(g.AveragePool(y, kernel_shape=[2, 2]), 0.05), weights(8, 1, 2, 2), group=8), 0.05)
    return (rounded(g.ConvTranspose(y, weights(8, 3, 2, 2), strides=[2, 2]), 0.05),)


def eight_bits(g):
    """Its scales are powers of two, so that ties are exact."""

    def rounded(x, scale):
        return g.DequantizeLinear(g.QuantizeLinear(x, f32(scale), np.uint8(120)), f32(scale), np.uint8(120))

    image = g.input((1, 8, 4, 4), ["N", 8, 4, 4])
    weights = g.DequantizeLinear(g.rng.integers(-127, 128, (8, 8, 1, 1), np.int8), f32(1 / 256))
    x = rounded(g.Abs(rounded(g.Conv(rounded(image, 1 / 32), weights), 1 / 32)), 1 / 64)
    x = rounded(g.Mul(x, rounded(g.Neg(rounded(g.GlobalAveragePool(x), 1 / 64)), 1 / 64)), 1 / 64)
    x = rounded(g.Resize(x, None, f32([1, 1, 2, 2]), mode="linear"), 1 / 64)
    rows = rounded(g.input((2, 5, 5)), 1 / 32)
    return x, rounded(g.MatMul(rows, rows), 1 / 8), *g.DynamicQuantizeLinear(image, outputs=3)


def encoded(g):
    """Whole multiples of a power of two, which both narrow formats hold exactly."""
    dense = f32(g.rng.integers(-127, 128, (40, 32)) / 128)
    dense[0] = 127 / 128
    pruned = dense.repeat(2, 1) * (g.rng.random((40, 16)) > 0.8).repeat(4, 1)
    pruned[0] = 127 / 128
    x = g.input((3, 40))
    return g.MatMul(x, dense), g.MatMul(x, pruned)


def sparse_pool(g):
    """Its expected output comes from a plain loop."""
    cells = np.argwhere(g.rng.random((1, 4, 4, 4)) > 0.7).astype(np.int32)
    features = g.noise(len(cells), 3)
    geometry = {"rule": "regular", "kernel_size": [2] * 3, "stride": [2] * 3, "grid": [4] * 3, "batch_size": 1}
    inputs = g.input(features, ["N", 3]), g.input(cells, ["N", 4])
    pooled, _ = g.SparseMaxPool(*inputs, domain="pith", outputs=2, **geometry)
    g.expected = [np.stack([features[(cells // 2 == cell).all(1)].max(0) for cell in np.unique(cells // 2, axis=0)])]
    return (pooled,)


def sampling(g):
    x = g.input((1, 4, 5, 5), ["N", 4, 5, 5])
    deformed = g.DeformConv(
        x, g.noise(6, 2, 2, 2), g.input((1, 16, 4, 4)), g.noise(6), g.input((1, 8, 4, 4)), group=2, offset_group=2
    )
    return deformed, g.MaxRoiPool(x, f32([[0, 0, 1, 3, 4], [0, 2, 2, 9, 3]]), pooled_shape=[2, 2])


def overhang(g):
    g.opset = 18
    return (g.AveragePool(g.input((1, 2, 2, 2)), kernel_shape=[3, 3], strides=[2, 2], count_include_pad=1),)


def matrices(g):
    x = g.input(g.noise(2, 3, 3) / 4 + np.eye(3, dtype=f32)[::-1], ["N", 3, 3])
    return g.Det(x), g.Inverse(x, domain="com.microsoft")


def classical(g):
    x = g.input((8, 2), ["N", 2])
    tree = {
        "nodes_treeids": [0] * 5,
        "nodes_nodeids": range(5),
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 1, 0, 0],
        "nodes_values": [0.0] * 5,
        "nodes_truenodeids": [1, 0, 3, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0],
        "target_treeids": [0] * 3,
        "target_nodeids": [1, 3, 4],
        "target_ids": [0, 1, 0],
        "target_weights": [1.0, 2.0, 3.0],
    }
    counts = {"support_vectors": 6, "coefficients": 6, "rho": 3, "prob_a": 3, "prob_b": 3}
    machine = {name: g.noise(count).tolist() for name, count in counts.items()}
    machine |= {"vectors_per_class": [1] * 3, "classlabels_ints": range(3), "kernel_params": [0.0] * 3}
    return (
        g.TreeEnsembleRegressor(x, n_targets=2, domain="ai.onnx.ml", **tree),
        *g.SVMClassifier(x, outputs=2, domain="ai.onnx.ml", **machine),
    )


def narrow_weights(g):
    """A table in float16, and four bits with scales and zero points for blocks."""
    rows = g.Gather(g.Cast(g.noise(50, 32).astype(np.float16), to=1), g.input(np.int64([3, 49, 0])))
    values, zeros = (g.rng.integers(-8, 8, shape, np.int8) for shape in [(32, 24), (2, 24)])
    return (g.MatMul(rows, g.DequantizeLinear(values, g.noise(2, 24), zeros, axis=0, block_size=16)),)


def defaults(g):
    """An input with a default value, and a node that keeps denormals."""
    x, gain = g.input((2, 3)), g.input((3,), name="gain")
    g.constant(g.feed.pop(gain))
    g.initializers[-1].name = gain
    return (g.Log(g.Clip(g.Mul(x, gain), f32(1e-38))),)


def decoder(g):
    """A cache with rotated keys, grouped heads, a window, a cap and sinks; and a product with both kinds of guard."""
    new, past = [g.input((1, 2, n)) for n in (64, 32, 32)], [g.input((1, 2, 3, 16)) for _ in range(2)]
    inputs = *new, *past, g.input(np.int32([4])), np.int32(5), *np.cos(g.noise(2, 8, 8)), None, None, g.noise(4)
    options = {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1, "local_window_size": 3, "softcap": 2.0}
    x = g.Transpose(g.input((1, 3, 2, 4)), perm=[0, 2, 1, 3])
    scores = g.MatMul(x, g.input((1, 2, 4, 3)))
    weights = g.Softmax(g.Where(g.input(np.tri(3, k=-1, dtype=bool)), scores, f32(-np.inf)))
    return (
        *g.GroupQueryAttention(*inputs, outputs=3, domain="com.microsoft", **options),
        g.MatMul(g.Where(g.IsNaN(weights), f32(0), weights), x),
    )


def head_runs(g):
    x = g.input((1, 5, 12))
    queries, keys, values = (g.Reshape(g.MatMul(x, g.noise(12, 8) / 4), [1, 5, 2, 4]) for _ in range(3))
    scores = g.MatMul(g.Transpose(queries, perm=[0, 2, 1, 3]), g.Transpose(keys, perm=[0, 2, 3, 1]))
    return (g.MatMul(g.Softmax(scores), g.Transpose(values, perm=[0, 2, 1, 3])),)


def runs(g):
    x = g.InstanceNormalization(g.input((2, 3, 4, 5)), g.noise(3), g.noise(3))
    return (g.Where(g.Less(x, f32(0)), g.Sin(x), g.Mul(x, g.Cast(g.input(g.noise(5) > 0), to=1))),)


def few_bits(g):
    """A codebook, and a layer that may round its input, which signs survive."""
    x, codes = g.input((2, 32)), g.rng.integers(0, 256, (40, 1, 16), np.uint8)
    sizes = {"K": 32, "N": 40, "block_size": 32, "domain": "com.microsoft"}
    rounded = g.MatMulNBits(g.Sign(x), codes, g.noise(40, 1), accuracy_level=4, **sizes)
    return rounded, g.MatMulBnb4(x, codes.ravel(), g.noise(40), quant_type=1, **sizes)


def pillars(g):
    """A scatter into zeros, layers on the map, and a stored budget."""
    canvas = g.ScatterND(
        np.zeros((64 * 64, 16), f32), g.input(np.int64([[70], [71], [4000]]), ["P", 1]), g.input((3, 16), ["P", 16])
    )
    y = g.Conv(g.Transpose(g.Reshape(canvas, [1, 64, 64, 16]), perm=[0, 3, 1, 2]), g.noise(8, 16, 3, 3), g.noise(8))
    return (g.MaxPool(g.Conv(g.Relu(y), g.noise(1, 8, 3, 3)), kernel_shape=[6, 6], strides=[6, 6]),)


def boxes(g):
    """Its expected outputs are worked out by hand."""
    given = g.input(f32([[[0, 0, 4, 1, 0.8], [0, 0, 4, 1, 0.9], [0, 0, 4, 1, -0.8]]]))
    kept = g.RotatedNonMaxSuppression(given, g.input(f32([[[0.5, 0.7, 0.2]]])), [9], f32([0.5]), domain="pith")
    geometry = {"rule": "regular", "kernel_size": [2] * 3, "stride": [2] * 3, "grid": [4] * 3, "batch_size": 1}
    sites = (
        g.input(f32([[1], [4], [7]]), ["N", 1]),
        g.input(np.int32([[0, 0, 0, 0], [0, 1, 1, 0], [0, 3, 3, 3]]), ["N", 4]),
    )
    g.expected = [np.int64([[0, 0, 1], [0, 0, 2]]), f32([[2.5], [7]])]
    return kept, g.SparseAveragePool(*sites, domain="pith", outputs=2, **geometry)[0]


def write(folder, build, **options):
    g = Graph()
    model = g.model(*build(g))
    (folder / "test_data_set_0").mkdir(parents=True)
    pith.pack(model, folder / "model.pith", **options)
    expected = g.expected if build in (sparse_pool, boxes) else reference(model).run(None, g.feed)
    for role, arrays in (("input", g.feed.values()), ("output", expected)):
        for i, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), folder / "test_data_set_0" / f"{role}_{i}.pb")
    if build is quantized:
        (folder / "data.json").write_text(json.dumps({"rtol": 0, "atol": 0.051}) + "\n")  # One step.


def write_custom(path):
    """Only an app can open it, so it is no case. tests/runtime/operators_test.cc runs it."""
    g = Graph()
    y = g.Repeat(g.input((3,), ["N"]), times=2, offsets=numpy_helper.from_array(f32([10])), domain="com.example")
    model = g.model(g.Neg(y))
    model.graph.value_info.append(onnx.helper.make_tensor_value_info(y, onnx.TensorProto.FLOAT, [None, None]))
    pith.pack(model, path, custom="com.example.Repeat")


def repack(folder, case, **options):
    shutil.copytree(CASES / case / "test_data_set_0", folder / "test_data_set_0")
    pith.pack(CASES / case / "model.onnx", folder / "model.pith", **options)


QUANTSIM = "sparse/aimet_direct_quantsim"
PICTURE = {"fit": "letterbox", "mean": 0.5, "meta": {"key": "value"}}
PICTURE_SIZES = ("width", "height", "shortest_side", "longest_side", "multiple", "least_width")
VOXELS = {
    "voxel_size": [0.5] * 3,
    "point_range": [0, 0, 0, 4, 4, 4],
    "max_points": 3,
    "max_voxels": 50,
    "point_columns": 5,
}
WRITERS = {
    "layers": lambda folder: write(folder, layers, **PICTURE),
    **{b.__name__: lambda folder, b=b: write(folder, b) for b in (movement, sequences, detection, control, quantized)},
    **{name: lambda folder, name=name: write(folder, encoded, weights=name, sparse="on") for name in ("fp16", "int8")},
    "voxels": lambda folder: repack(folder, "sparse/autoware_backbone", **VOXELS),
    "sparse_dense": lambda folder: repack(folder, "sparse/aimet_example"),
    "picture_sizes": lambda folder: write(folder, layers, fit="top-left", **dict.fromkeys(PICTURE_SIZES, 8)),
    "sparse_pool": lambda folder: write(folder, sparse_pool),
}
FORMAT2_GRAPHS = [
    sampling,
    overhang,
    matrices,
    classical,
    narrow_weights,
    defaults,
    eight_bits,
    decoder,
    head_runs,
    runs,
    few_bits,
    pillars,
    boxes,
]
# What each version of the format added.
VERSIONS = {
    "format1": WRITERS,
    "format2": {b.__name__: lambda folder, b=b: write(folder, b) for b in FORMAT2_GRAPHS}
    | {"integer_voxels": lambda folder: repack(folder, QUANTSIM, encodings=CASES / QUANTSIM / "model.encodings")},
}

if __name__ == "__main__":
    for version, writers in VERSIONS.items():
        for name, writer in writers.items():
            if not (target := Path(sys.argv[1]) / version / name).exists():
                writer(target)
    if not (target := Path(sys.argv[1]).parent / "custom.pith").exists():
        write_custom(target)
