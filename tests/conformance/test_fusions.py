"""Layers that run together, at sizes at which they do."""

import json
import re

import numpy as np
import pytest
from models import Graph, assert_close, command, reference
from packed import PackedModel

import pith


def turns_of(model, folder, *flags):
    """How often each layer runs in one run of the model. A layer of a chain has a turn for each band."""
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    command("bench", folder / "m.onnx", "--seconds", 0, "--trace", folder / "trace.json", *flags)
    names = [event["name"] for event in json.loads((folder / "trace.json").read_text())["traceEvents"]]
    return {name: names.count(name) for name in names}


def ops_of(model, folder):
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return [layer["op"] for layer in json.loads(command("inspect", folder / "m.onnx", "--json").stdout)["layers"]]


@pytest.mark.parametrize("seed", range(12))
def test_a_chain_of_layers_on_a_large_map(seed, tmp_path):
    g = Graph(seed=seed)

    def pick(*choices):
        return choices[g.rng.integers(len(choices))]

    channels = 24
    x = g.input((pick(1, 2), channels, pick(150, 211), pick(160, 97)))
    x = g.Relu(x)
    y = g.Conv(g.Conv(x, g.noise(48, 24, 1, 1) / 5), g.noise(24, 48, 1, 1) / 7)
    y = g.Add(y, x) if seed % 3 == 0 else y
    for _ in range(4):
        size, stride = pick(1, 2, 3, 5), pick(1, 1, 1, 2, 3)
        window = {"strides": [stride, 1], "kernel_shape": [size, size], "pads": g.rng.integers(0, size, 4).tolist()}
        kind = pick("depthwise", "depthwise", "dense", "MaxPool", "AveragePool")
        if kind.endswith("Pool"):
            y = getattr(g, kind)(y, **window)
            continue
        group, outputs = (channels, channels) if kind == "depthwise" else (1, pick(3, 32, 40))
        window |= {"dilations": [pick(1, 2), 1], "pads": g.rng.integers(0, 7, 4).tolist()}
        y = g.Conv(
            y, g.noise(outputs, channels // group, size, size) / size / 3, g.noise(outputs), group=group, **window
        )
        y, channels = pick(g.Relu, g.Tanh, g.Identity)(y), outputs
    model = g.model(y)
    one, two = (pith.InferenceSession(model, threads=threads).run(None, g.feed) for threads in (1, 2))
    assert_close(one, reference(model).run(None, g.feed), 2e-5)
    np.testing.assert_array_equal(one[0], two[0])
    assert sum(turns > 10 for turns in turns_of(model, tmp_path).values()) >= 2


@pytest.mark.parametrize("other", [(), (24, 1, 1), (2, 24, 1, 1), (150, 1), (1, 1, 150, 160), (2, 24, 150, 160)])
@pytest.mark.parametrize("steps", [1, 2])
def test_element_wise_ops_join_a_chain(other, steps, tmp_path):
    g = Graph()
    y = g.Tanh(g.Conv(g.input((2, 3, 150, 160)), g.noise(24, 3, 1, 1)))
    y = g.Mul(y, g.noise(*other))
    y = g.Abs(y) if steps == 2 else y
    name = g.nodes[-1].name
    y = g.Erf(g.MaxPool(y, kernel_shape=[3, 3], pads=[1] * 4))
    model = g.model(g.Conv(y, g.noise(2, 24, 1, 1)))
    for threads in (1, 2):
        actual = pith.InferenceSession(model, threads=threads).run(None, g.feed)
        assert_close(actual, reference(model).run(None, g.feed), 2e-5)
    turns = turns_of(model, tmp_path)
    assert min(turns[name], turns[g.nodes[-2].name]) > 10


@pytest.mark.parametrize("first", ["Transpose", "Concat"])
def test_a_chain_starts_by_gathering_its_pixels(first):
    g = Graph()
    if first == "Concat":
        parts = [g.input((2, 400, 401, channels)) for channels in (3, 1)]
        y = g.Concat(*parts, axis=-1)
    else:
        y = g.Transpose(g.input((2, 4, 400, 401)), perm=[0, 2, 3, 1])
    y = g.Conv(g.Transpose(y, perm=[0, 3, 1, 2]), g.noise(4, 1, 3, 3), group=4, strides=[2, 2])
    model = g.model(g.ReduceMax(y, [1]))
    for threads in (1, 2):
        session = pith.InferenceSession(model, threads=threads)
        assert_close(session.run(None, g.feed), reference(model).run(None, g.feed), 2e-5)
    # The inputs are held, but no second copy of them.
    assert session.activation_bytes < 1.6 * sum(x.nbytes for x in g.feed.values())


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize(("size", "widths"), [(3, (24, 24)), (3, (17, 40, 16)), (1, (16, 48, 32)), (1, (64, 64))])
def test_a_layer_reads_the_parts_of_a_concat_where_they_are(size, widths, isa):
    g = Graph()
    x = g.input((2, 1, 145, 138))
    parts = [g.Tanh(g.Conv(x, g.noise(width, 1, 1, 1), g.noise(width))) for width in widths]
    weights = g.noise(32, sum(widths), size, size)
    y = g.Conv(g.Concat(*parts, axis=1), weights, g.noise(32), pads=[size // 2] * 4)
    model = g.model(g.ReduceMax(y, [1]))
    session = pith.InferenceSession(model, isa_limit=isa)
    assert_close(session.run(None, g.feed), reference(model).run(None, g.feed), 2e-5)
    # The parts and the result are all that is held, but for scratch memory.
    assert session.activation_bytes < g.feed[x].nbytes * (2 * sum(widths))


def test_a_concat_that_is_made_in_place_starts_no_chain(tmp_path):
    g = Graph()
    x = g.input((1, 3, 300, 301))
    y = g.Concat(*(g.Conv(x, g.noise(width, 3, 1, 1)) for width in (8, 20)), axis=1)
    name = g.nodes[-1].name
    y = g.Conv(y, g.noise(28, 1, 3, 3), group=28, strides=[2, 2])
    g.check(y)
    assert turns_of(g.model(y), tmp_path)[name] == 1


def shuffled(g, x):
    batch, sides = g.Shape(x, end=1), g.Shape(x, start=2)
    groups = g.Transpose(g.Reshape(x, g.Concat(batch, [3, 4], sides, axis=0)), perm=[0, 2, 1, 3, 4])
    return g.Reshape(groups, g.Concat(batch, [12], sides, axis=0))


def wide(g, x):
    return g.Relu(g.Conv(x, g.noise(64, 12, 1, 1), g.noise(64)))


def heads(g, x):
    x = g.Tanh(g.Conv(x, g.noise(40, 12, 1, 1)))
    return [g.Conv(x, g.noise(n, 40, 3, 3) / 9, g.noise(n) if n > 1 else None, pads=[1] * 4) for n in (1, 7, 2)]


def normalized(g, x, channels):
    return g.BatchNormalization(x, g.noise(channels), g.noise(channels), g.noise(channels), g.noise(channels) ** 2 + 1)


def mixed(g, x):
    """MixNet's kernels of several sizes."""
    return [g.Conv(x, g.noise(n, 12, size, size) / size, pads=[size // 2] * 4) for n, size in ((5, 1), (6, 3), (7, 5))]


# Each takes a layer's result [N,12,H,W], and gives the ops that should be left, but for arithmetic on shapes.
REWRITES = {
    "a channel shuffle": (lambda g, x: g.Conv(shuffled(g, x), g.noise(2, 12, 2, 1)), "Conv"),
    "a shuffle before groups": (lambda g, x: g.Conv(shuffled(g, x), g.noise(2, 6, 1, 1), group=2), "Transpose Conv"),
    "part of a shuffle": (
        lambda g, x: g.Conv(g.Slice(shuffled(g, x), [3], [9], [1]), g.noise(2, 6, 1, 1)),
        "Slice Conv",
    ),
    "a part that cuts a shuffle's groups": (
        lambda g, x: g.Conv(g.Slice(shuffled(g, x), [2], [8], [1]), g.noise(2, 6, 1, 1)),
        "Transpose Slice Conv",
    ),
    "a split layer": (lambda g, x: g.Mul(*g.Split(wide(g, x), [32, 32], axis=1, outputs=2)), "Conv Conv Binary"),
    "a sliced layer": (lambda g, x: g.Slice(wide(g, x), [-32], [-16], [1]), "Conv"),
    "a layer that is also read whole": (
        lambda g, x: g.Concat(y := wide(g, x), g.Slice(y, [16], [32], [1]), axis=1),
        "Conv Slice Concat",
    ),
    "a pixel shuffle": (
        lambda g, x: g.Conv(g.DepthToSpace(x, blocksize=2, mode="CRD"), g.noise(2, 3, 1, 1)),
        "Transpose Conv",
    ),
    "the other pixel shuffle": (
        lambda g, x: g.Conv(g.DepthToSpace(x, blocksize=2), g.noise(2, 3, 1, 1)),
        "Transpose Conv",
    ),
    "its reverse": (lambda g, x: g.Conv(g.SpaceToDepth(x, blocksize=2), g.noise(2, 48, 1, 1)), "Transpose Conv"),
    "narrow upsampling": (
        lambda g, x: g.Relu(g.ConvTranspose(x, g.noise(12, 3, 2, 3), g.noise(3), strides=[2, 3])),
        "Conv Transpose",
    ),
    "two narrow upsamplings": (
        lambda g, x: g.ConvTranspose(
            g.Relu(g.ConvTranspose(x, g.noise(12, 5, 2, 3) / 3, g.noise(5), strides=[2, 3])),
            g.noise(5, 2, 3, 2),
            g.noise(2),
            strides=[3, 2],
        ),
        "Conv Conv Transpose",
    ),
    "a scale and an offset": (
        lambda g, x: g.Conv(g.Sub(g.noise(12, 1, 1), g.Mul(x, np.float32(-1.5))), g.noise(2, 12, 2, 2)),
        "Conv",
    ),
    "an offset before padding": (
        lambda g, x: g.Conv(g.Add(x, g.noise(12, 1, 1)), g.noise(2, 12, 2, 2), pads=[1] * 4),
        "Binary Conv",
    ),
    "a BatchNorm after a Concat": (
        lambda g, x: g.HardSwish(normalized(g, g.Concat(*mixed(g, x), axis=1), 18)),
        "Conv Conv Conv Concat",
    ),
    "a Concat with a part that is read again": (
        lambda g, x: g.Relu(g.Concat(*mixed(g, x), x, axis=1)),
        "Conv Conv Conv Concat Unary",
    ),
    "an expanded gate": (lambda g, x: g.Mul(x, g.Expand(g.ReduceMax(x, [2, 3]), g.Shape(x))), "Reduce Binary"),
    "one slope": (lambda g, x: g.PRelu(g.Conv(x, g.noise(2, 12, 1, 1)), np.float32([0.3])), "Conv"),
    "heads": (heads, "Conv Conv Split Transpose Transpose"),
}


@pytest.mark.parametrize("name", REWRITES)
def test_what_lies_between_layers_is_folded(name, tmp_path):
    g = Graph()
    rewritten, expected = REWRITES[name]
    padded = g.Pad(g.input((2, 3, 6, 9), ["N", 3, "H", "W"]), [0, 0, 2, 0, 0, 0, 0, 1])
    results = np.ravel(rewritten(g, g.Tanh(g.Conv(padded, g.noise(12, 3, 3, 3))))).tolist()
    g.check(*results)
    (tmp_path / "m.onnx").write_bytes(g.model(*results).SerializeToString())
    graph = command("pack", tmp_path / "m.onnx", "--print-graph").stdout
    ops = [op for op in re.findall(r"float32\S* = (\w+)\(", graph) if op != "Reshape"]
    assert ops == ["Transpose", "Conv", *expected.split(), "Transpose"]


def as_pytorch_spells_it(g, x, groups):
    unit = g.InstanceNormalization(g.Reshape(x, [0, groups, -1]), g.noise(groups), g.noise(groups))
    return g.Reshape(unit, g.Shape(x))


GROUP_NORMALIZATIONS = {
    "PyTorch's": (17, as_pytorch_spells_it),
    "a scale for each group": (18, lambda g, x, n: g.GroupNormalization(x, g.noise(n), g.noise(n), num_groups=n)),
    "and for each channel": (21, lambda g, x, n: g.GroupNormalization(x, g.noise(12), g.noise(12), num_groups=n)),
}


@pytest.mark.parametrize("name", GROUP_NORMALIZATIONS)
@pytest.mark.parametrize("groups", [1, 3, 12])
@pytest.mark.parametrize(("sizes", "declared"), [((9,), ["N", 3, "T"]), ((5, 7), ["N", 3, "H", "W"]), ((5, 7), None)])
def test_a_group_normalization_stays_channels_last(name, groups, sizes, declared, tmp_path):
    opset, normalize = GROUP_NORMALIZATIONS[name]
    g, kernel = Graph(opset), [2] * len(sizes)
    x = g.Conv(g.input((2, 3, *sizes), declared), g.noise(12, 3, *kernel), 5 * g.noise(12))
    y = g.Conv(g.Tanh(normalize(g, x, groups)), g.noise(4, 12, *kernel))
    g.check(y)
    assert ops_of(g.model(y), tmp_path).count("Transpose") == 2


def test_tokens_that_become_a_map_stay_channels_last(tmp_path):
    """SegFormer's head."""
    g = Graph()
    planes = [g.Transpose(g.input((2, side * side, 6), ["N", side * side, 6]), perm=[0, 2, 1]) for side in (4, 2)]
    large, small = (g.Reshape(x, [0, 6, side, side]) for x, side in zip(planes, (4, 2), strict=True))
    larger = g.Resize(small, None, np.float32([1, 1, 2, 2]), mode="linear")
    y = g.Conv(g.Concat(large, larger, axis=1), g.noise(3, 12, 1, 1))
    g.check(y)
    assert ops_of(g.model(y), tmp_path).count("Transpose") == 1


def test_a_vision_transformer_keeps_its_tokens_channels_last(tmp_path):
    g = Graph()
    patches = g.Conv(g.input((2, 3, 8, 12), ["N", 3, "H", "W"]), g.noise(16, 3, 4, 4), strides=[4, 4])
    x = g.Transpose(g.Reshape(patches, [0, 0, -1]), perm=[0, 2, 1])
    for _ in range(2):
        x = g.Add(x, g.MatMul(g.Tanh(x), g.noise(16, 16) / 4))
    g.check(x)
    assert ops_of(g.model(x), tmp_path).count("Transpose") == 1


@pytest.mark.parametrize("declared", [None, ["N", "T", 24]])
def test_a_layer_takes_its_epilogue_through_views(declared, tmp_path):
    """LeViT's BatchNorm of tokens."""
    g = Graph()
    x = g.input((2, 5, 24), declared)
    y = g.Reshape(normalized(g, g.Flatten(g.MatMul(x, g.noise(24, 24) / 5), axis=2), 24), g.Shape(x))
    y = g.Tanh(g.Reshape(g.Add(y, x), [0, 0, 4, 6]))
    g.check(y)
    assert not {"Binary", "Unary", "Elementwise"} & set(ops_of(g.model(y), tmp_path))


def test_a_scale_for_other_channels_stays_after_its_view(tmp_path):
    g = Graph()
    y = g.Mul(g.Reshape(g.MatMul(g.input((6, 24)), g.noise(24, 4)), [4, 6]), g.noise(6))
    g.check(y)
    assert ops_of(g.model(y), tmp_path) == ["Linear", "Reshape", "Binary"]


def projected(g, x, outputs=32):
    return g.Add(g.MatMul(x, g.noise(24, outputs) / 5), g.noise(outputs))


def as_heads(g, x, heads=4):
    return g.Transpose(g.Reshape(x, [0, 0, heads, 8]), perm=[0, 2, 1, 3])


def along_an_axis_of_three(g, x):
    return g.Transpose(g.Reshape(projected(g, x, 96), [0, 0, 3, 4, 8]), perm=[2, 0, 3, 1, 4])


# Each gives queries, keys and values [batch, heads, rows, 8], and the number of products that should be left.
PROJECTIONS = {
    "three products": (lambda g, x: [as_heads(g, projected(g, x)) for _ in range(3)], 1),
    "one head of keys": (lambda g, x: [as_heads(g, projected(g, x, 8 * n), n) for n in (4, 1, 1)], 1),
    "scaled queries": (
        lambda g, x: [as_heads(g, g.Mul(projected(g, x), np.float32(scale))) for scale in (0.3, 1, 1)],
        1,
    ),
    "other queries": (lambda g, x: [as_heads(g, projected(g, y)) for y in (g.Tanh(x), x, x)], 2),
    "a split": (
        lambda g, x: [as_heads(g, y) for y in g.Split(projected(g, x, 96), [32] * 3, axis=2, outputs=3)],
        1,
    ),
    "slices": (
        lambda g, x: [
            as_heads(g, g.Slice(y, [at], [at + 32], [-1])) for y in [projected(g, x, 96)] for at in (64, 0, 32)
        ],
        1,
    ),
    "gathers": (
        lambda g, x: [g.Gather(y, np.int64(at)) for y in [along_an_axis_of_three(g, x)] for at in (0, -1, 1)],
        1,
    ),
    "unbinding": (
        lambda g, x: [g.Squeeze(y, [0]) for y in g.Split(along_an_axis_of_three(g, x), [1] * 3, outputs=3)],
        1,
    ),
}


@pytest.mark.parametrize("name", PROJECTIONS)
@pytest.mark.parametrize("rows", [1, 70])
def test_queries_keys_and_values_are_one_product(name, rows, tmp_path):
    g = Graph()
    project, products = PROJECTIONS[name]
    queries, keys, values = project(g, g.input((2, rows, 24), ["N", "T", 24]))
    scores = g.MatMul(queries, g.Transpose(keys, perm=[0, 1, 3, 2]))
    y = g.Transpose(g.MatMul(g.Softmax(scores, axis=-1), values), perm=[0, 2, 1, 3])
    g.check(y, threads=2)
    ops = ops_of(g.model(y), tmp_path)
    assert ops.count("Linear") == products
    assert set(ops) <= {"Linear", "Reshape", "Attention", "Unary"}


@pytest.mark.parametrize("batch", [1, 2])
def test_keys_that_torch_export_transposes_by_way_of_three_axes(batch, tmp_path):
    g = Graph()
    queries, keys, values = PROJECTIONS["unbinding"][0](g, g.input((batch, 7, 24)))
    keys = g.Reshape(g.Transpose(g.Reshape(keys, [-1, 7, 8]), perm=[0, 2, 1]), [batch, 4, 8, 7])
    y = g.Transpose(g.MatMul(g.Softmax(g.MatMul(queries, keys), axis=-1), values), perm=[0, 2, 1, 3])
    g.check(y)
    assert set(ops_of(g.model(y), tmp_path)) == {"Linear", "Reshape", "Attention"}


def test_attention_takes_a_mask_for_each_window(tmp_path):
    g = Graph()
    queries, keys, values = (g.input((6, 2, 5, 8), ["B", 2, 5, 8]) for _ in range(3))
    queries, keys = g.Add(queries, keys), g.Sub(queries, keys)
    scores = g.Add(g.MatMul(queries, g.Transpose(g.Mul(keys, queries), perm=[0, 1, 3, 2])), g.noise(1, 2, 5, 5))
    scores = g.Reshape(g.Add(g.Reshape(scores, [-1, 3, 2, 5, 5]), g.noise(1, 3, 1, 5, 5)), [-1, 2, 5, 5])
    y = g.MatMul(g.Softmax(scores, axis=-1), values)
    g.check(y)
    assert "Softmax" not in ops_of(g.model(y), tmp_path)


@pytest.mark.parametrize(("options", "kernel"), [({}, "winograd 1-D"), ({"winograd": "off"}, "gemm")])
def test_a_long_sound_takes_winograd_and_no_more_memory(options, kernel, tmp_path):
    g = Graph()
    x = g.input((1, 64, 500), [1, 64, "T"])
    weights = g.noise(64, 64, 7) / 20
    model = g.model(g.Add(x, g.Conv(x, weights, g.noise(64), dilations=[3], pads=[9, 9])))
    assert PackedModel(model, tmp_path, shape={x: (1, 64, 500)}, **options).kernels == [kernel]
    packed = PackedModel(model, tmp_path, **options)
    assert packed.memory < 1.3 * weights.nbytes
    for length in (500, 1, 37):
        packed.check({x: g.noise(1, 64, length)})


@pytest.mark.parametrize(
    ("width", "window", "kernel"),
    [
        (1, {}, "winograd 1-D"),
        (4, {"pads": [3, 0, 1, 0]}, "winograd 1-D"),
        (1, {"auto_pad": "SAME_LOWER", "strides": [2, 3]}, "gemm"),
        (1, {"group": 32, "dilations": [2, 3], "pads": [4, 0, 4, 0]}, "depthwise"),
    ],
)
def test_a_kernel_as_wide_as_its_input_runs_along_the_height(width, window, kernel, tmp_path):
    g = Graph()
    x = g.input((2, 32, 300, width), ["N", 32, 300, width])
    y, z = (g.Conv(x, g.noise(32, 32 // window.get("group", 1), 5, width) / 12, g.noise(32), **window) for _ in "yz")
    model = g.model(g.Relu(g.Add(y, z)))
    packed = PackedModel(model, tmp_path)
    assert packed.kernels == [kernel] * 2
    packed.check(g.feed)
    graph = command("pack", g.save(tmp_path / "m.onnx", y), "--print-graph").stdout
    assert re.search(r"float32\[\?,\d+,32\] = Conv", graph)


@pytest.mark.parametrize("window", [{"pads": [0, 1, 0, 0]}, {"auto_pad": "SAME_UPPER"}, {"group": 2}])
def test_a_padded_or_grouped_wide_kernel_stays_as_it_is(window):
    g = Graph()
    g.check(g.Conv(g.input((1, 4, 9, 3)), g.noise(6, 4 // window.get("group", 1), 2, 3), **window))


def test_a_one_hot_product_is_a_gather(tmp_path):
    g = Graph(opset=10)
    numbers = g.input(np.int64([[0, 3, -1, 4, 2]]))
    y = g.MatMul(g.OneHot(numbers, np.int64([4]), np.float32([0, 1])), weights := g.noise(4, 5))
    expected = np.stack([weights[0], weights[3], 0 * weights[0], 0 * weights[0], weights[2]])
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), [expected[None]])
    assert "Linear" not in ops_of(g.model(y), tmp_path)
    g = Graph()
    y = g.MatMul(
        g.OneHot(g.input(np.int32([[0, 3, -1, 4, -5]]).astype(np.int64)), np.int64([4]), np.float32([0, 1])), weights
    )
    g.check(y)
    assert "Linear" not in ops_of(g.model(y), tmp_path)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "values", "mask"),
    [
        ((2, 3, 100, 8), (2, 3, 37, 8), (2, 3, 37, 19), None),
        ((2, 3, 5, 8), (2, 1, 7, 8), (3, 7, 4), (2, 1, 1, 7)),
        ((5, 8), (7, 8), (7, 4), (3, 5, 1)),
        ((2, 1, 8), (2, 1, 8), (2, 6, 4), (4, 6)),
        ((2, 5, 8), (2, 0, 8), (2, 0, 4), None),
    ],
)
def test_attention_broadcasts(queries, keys, values, mask, transposed, tmp_path):
    g = Graph()
    swap = [*range(len(keys) - 2), len(keys) - 1, len(keys) - 2]
    right = g.Transpose(g.input(keys), perm=swap) if transposed else g.input(g.noise(*keys).transpose(swap).copy())
    scores = g.Mul(g.MatMul(g.input(queries), right), np.float32(0.3))
    y = g.MatMul(g.Softmax(g.Add(scores, g.input(mask)) if mask else scores, axis=-1), g.input(values))
    g.check(y, threads=2)
    assert "Attention" in ops_of(g.model(y), tmp_path)
