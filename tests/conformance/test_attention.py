"""ONNX's and ONNX Runtime's operators for attention, against ONNX Runtime."""

import json
from functools import partial

import numpy as np
import pytest
from models import Graph, assert_close, command, reference
from onnx import TensorProto

import pith


class Microsoft:
    """Adds nodes in com.microsoft, and inputs whose sizes are declared or, but for the last, free."""

    def __init__(self, free=False, opset=21):
        self.g, self.free = Graph(opset), free

    def __getattr__(self, name):
        return partial(getattr(self.g, name), domain="com.microsoft")

    def floats(self, *shape):
        return self.g.input(shape, [None] * (len(shape) - 1) + [shape[-1]] if self.free else None)

    def integers(self, value, dtype=np.int32):
        if value is None:
            return None
        return self.g.input(np.array(value, dtype), [None] * np.ndim(value) if self.free else None)

    def check(self, *outputs):
        """ONNX Runtime cannot infer the type of every output."""
        model = self.g.model(*outputs)
        for output in model.graph.output:
            output.type.tensor_type.elem_type = TensorProto.FLOAT
        assert_close(pith.InferenceSession(model).run(None, self.g.feed), reference(model).run(None, self.g.feed))


@pytest.fixture(params=["declared", "free"])
def m(request):
    return Microsoft(request.param == "free")


def mask_of(form, queries, keys):
    flags = np.random.default_rng(1).integers(-1, 3, (2, queries, keys))
    flags[..., 0] = 1
    return {
        "none": None,
        "ends": [keys + 3, 2],
        "ends and starts": [keys, 2, 0, 1],
        "running totals": [keys, 2, 0, 3, 6, 0, 3, 5],
        "column": [[1], [0]],
        "one": [[0]],
        "keys": flags[:, 0],
        "pairs": flags,
    }[form]


MASKS = ["none", "ends", "running totals", "keys", "pairs"]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize("form", [*MASKS, "ends and starts", "column", "one"])
def test_attention(m, form, past, unidirectional):
    g, mask = m.g, m.integers(mask_of(form, 3, 3 + past))
    state = m.floats(2, 2, 2, past, 4) if past else None
    attributes = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -30.0, "outputs": 2}
    x, weights = g.rng.integers(0, 256, (2, 3, 8), np.uint8), g.rng.integers(-64, 64, (8, 24), np.int8)
    scales = np.float32(0.01), np.float32(0.01) + (abs(g.noise(24)) / 200 if past else 0)
    zeros = np.uint8(120), g.rng.integers(-3, 3, 24, np.int8) if past else None
    m.check(
        *m.Attention(
            m.floats(2, 3, 8), g.noise(8, 24) / 3, g.noise(24), mask, state, rotary_embedding_dim=32, **attributes
        ),
        *m.QAttention(g.input(x), weights, g.noise(24), *scales, mask, *zeros, state, **attributes),
    )


def test_attention_with_a_bias_and_narrower_values(m):
    inputs = m.floats(2, 3, 5), m.g.noise(5, 22), m.g.noise(22), m.integers([3, 2]), None, m.floats(1, 2, 3, 3)
    m.check(m.Attention(*inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 6], scale=0.1))


def test_a_mask_of_rank_4_is_cut_to_the_queries_and_keys(m):
    g, mask = m.g, np.tril(np.ones((2, 1, 7, 7), np.int32)) - np.eye(7, k=-1, dtype=np.int32)
    inputs, past = (m.floats(2, 3, 8), g.noise(8, 24) / 3, g.noise(24)), m.floats(2, 2, 2, 2, 4)
    whole, cut = (m.Attention(*inputs, each, past, num_heads=2, outputs=2)[0] for each in (mask, mask[:, 0, 2:5, :5]))
    actual = pith.InferenceSession(g.model(whole)).run(None, g.feed)
    del g.nodes[0]
    assert_close(actual, reference(g.model(cut)).run(None, g.feed))


def test_a_mask_of_no_known_length_is_an_error(m):
    y = m.Attention(m.floats(2, 3, 8), m.g.noise(8, 24), m.g.noise(24), m.integers([1, 2, 3]), num_heads=2)
    with pytest.raises(pith.Error, match="length of its mask"):
        pith.InferenceSession(m.g.model(y)).run(None, m.g.feed)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize(
    ("queries", "keys", "past"), [(3, 3, 0), (3, 5, 0), (4, 2, 0), (1, 3, 0), (2, 4, 3), (1, 1, 3)]
)
@pytest.mark.parametrize("form", MASKS)
def test_multi_head_attention(m, form, queries, keys, past, unidirectional):
    width = 8 if past else 6
    inputs = m.floats(2, queries, 8), m.floats(2, keys, 8), m.floats(2, keys, width), m.g.noise(16 + width)
    mask, bias = m.integers(mask_of(form, queries, past + keys)), m.floats(2, 1, queries, past + keys)
    state = [m.floats(2, 2, past, 4) for _ in range(2 if past else 0)]
    m.check(*m.MultiHeadAttention(*inputs, mask, bias, *state, num_heads=2, unidirectional=unidirectional, outputs=4))


def test_cross_attention_to_keys_that_are_split_into_heads(m):
    inputs = m.floats(2, 3, 8), m.floats(2, 2, 5, 4), m.floats(2, 2, 5, 4), m.g.noise(24)
    m.check(*m.MultiHeadAttention(*inputs, num_heads=2, scale=0.3, outputs=3))


def test_a_shared_buffer_for_the_past(m):
    new, buffers = [m.floats(2, 1, 8) for _ in range(3)], [m.floats(2, 2, 6, 4) for _ in range(2)]
    m.check(*m.MultiHeadAttention(*new, m.g.noise(24), None, None, *buffers, m.integers([3]), num_heads=2, outputs=3))


@pytest.mark.parametrize("first_packed", [0, 1])
def test_packed_operands_give_what_separate_ones_do(m, first_packed):
    g = m.g
    parts, bias = g.noise(3, 2, 5, 2, 4), g.noise(24)
    apart = [g.input(part.reshape(2, 5, 8)) for part in parts]
    inputs = [*apart[:first_packed], g.input(np.stack(parts[first_packed:], 3)), None, None][:3]
    packed, separate = (m.MultiHeadAttention(*each, bias, num_heads=2) for each in (inputs, apart))
    actual = pith.InferenceSession(g.model(packed)).run(None, g.feed)
    del g.nodes[0]
    assert_close(actual, reference(g.model(separate)).run(None, g.feed))


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [2, [2], [[4, 0, 1], [1, 2, 5]]])
@pytest.mark.parametrize(("rotated", "width"), [(0, 4), (8, 4), (4, 2), (4, 4), (2, 4)])
def test_rotary_embedding(m, rotated, width, positions, interleaved):
    inputs = m.integers(positions, np.int64), m.g.noise(6, width), m.floats(6, width)
    attributes = {"interleaved": interleaved} | ({"rotary_embedding_dim": rotated, "num_heads": 2} if rotated else {})
    m.check(
        m.RotaryEmbedding(m.g.input((2, 3, 16), [2, 3, None] if m.free else None), *inputs, **attributes),
        m.RotaryEmbedding(m.floats(2, 2, 3, 8), *inputs, scale=2.0, is_packed_batching=1, **attributes),
    )


def test_the_standard_rotary_embedding_takes_the_start_of_wide_tables():
    g = Graph(23)
    x, positions, tables = g.input((1, 2, 3, 8)), g.input([[4, 0, 1]]), g.noise(2, 6, 4)
    wide, exact, narrow = (g.RotaryEmbedding(x, *tables[..., :n], positions, rotary_embedding_dim=4) for n in (4, 2, 1))
    with pytest.raises(pith.Error, match="too narrow"):
        pith.InferenceSession(g.model(narrow))
    actual = pith.InferenceSession(g.model(wide)).run(None, g.feed)
    g.nodes = g.nodes[1:2]
    assert_close(actual, reference(g.model(exact)).run(None, g.feed))


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("key_heads", [1, 2, 6])
@pytest.mark.parametrize("mask", [None, (3, 7), (6, 3, 7), (2, 1, 3, 7), (1, 6, 3, 7)])
@pytest.mark.parametrize(
    "attributes", [{}, {"is_causal": 1, "softcap": 2.0, "qk_matmul_output_mode": 3}, {"scale": 0.2}]
)
def test_the_standard_attention(free, key_heads, mask, attributes):
    m = Microsoft(free, 24)
    new, past = ([m.floats(2, key_heads, length, size) for size in (4, 5)] for length in (3, 4))
    m.check(*m.g.Attention(m.floats(2, 6, 3, 4), *new, mask and m.floats(*mask), *past, outputs=4, **attributes))


def test_a_standard_mask_of_one_column_broadcasts_in_opset_23():
    g = Graph(23)
    inputs = g.input((1, 2, 3, 4)), g.input((1, 2, 5, 4)), g.input((1, 2, 5, 4))
    masked, plain = g.Attention(*inputs, g.input((3, 1))), g.Attention(*inputs)
    actual = pith.InferenceSession(g.model(masked)).run(None, g.feed)
    del g.nodes[0]
    assert_close(actual, reference(g.model(plain)).run(None, g.feed))


def test_a_standard_scale_of_zero_weighs_all_keys_alike():
    g = Graph(23)
    values = g.noise(1, 2, 5, 4)
    y = g.Attention(g.input((1, 2, 1, 4)), g.input((1, 2, 5, 4)), values, scale=0.0)
    assert_close(pith.InferenceSession(g.model(y)).run(None, g.feed), [values.mean(2, keepdims=True)])


# The new tokens, the length of the cache that goes in, and each row's number of tokens afterwards.
STEPS = {
    "prompt": (4, None, [4, 4]),
    "padded prompt": (4, 0, [4, 1]),
    "prompt into a buffer": (3, 8, [3, 2]),
    "token": (1, 5, [6, 6]),
    "token of unequal rows": (1, 5, [6, 2]),
    "token into a buffer": (1, 8, [3, 5]),
    "later chunk": (3, 4, [7]),
}


def group_query_attention(m, step, packed=False, key_heads=2, rotated=0, extras=(), **attributes):
    (length, past, tokens), g = STEPS[step], m.g
    rows, total = len(tokens), max(tokens)
    sizes = [4 * 16, key_heads * 16, key_heads * 16]
    new = [m.floats(rows, length, sum(sizes)), None, None] if packed else [m.floats(rows, length, n) for n in sizes]
    cache = [None if past is None else m.floats(rows, key_heads, past, 16) for _ in range(2)]
    tables = [np.cos(g.noise(20, rotated // 2) * 2) if rotated else None for _ in range(2)]
    further = [
        m.integers(g.rng.integers(0, 9, (rows, length)), np.int64) if "positions" in extras else None,
        m.floats(1, 4, length, total) if "bias" in extras else None,
        g.noise(4) if "sink" in extras else None,
    ]
    return m.GroupQueryAttention(
        *new, *cache, m.integers(np.array(tokens) - 1), g.input(np.int32(total)), *tables, *further,
        num_heads=4, kv_num_heads=key_heads, do_rotary=int(rotated > 0), outputs=4 if "qk_output" in attributes else 3,
        **attributes,
    )  # fmt: skip


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"key_heads": 1, "scale": 0.1, "causal": 0},
        {"key_heads": 4, "packed": True, "rotated": 16},
        {"packed": True, "rotated": 16, "rotary_interleaved": 1},
        {"rotated": 16, "extras": ["positions"]},
        {"local_window_size": 2},
        {"softcap": 1.5, "extras": ["bias"], "qk_output": 1},
        {"smooth_softmax": 1, "qk_output": 2},
        {"extras": ["sink", "bias"]},
    ],
    ids=str,
)
def test_group_query_attention(m, step, options):
    m.check(*group_query_attention(m, step, **options))


@pytest.mark.parametrize("positions", [None, [[5, 1, 2], [3, 0, 0]]])
def test_a_padded_chunk_with_query_seqlens(m, positions):
    g, counts = m.g, [3, 1]
    new, cache = [m.floats(2, 3, n) for n in (64, 32, 32)], [m.floats(2, 2, 8, 16) for _ in range(2)]
    inputs = *new, *cache, m.integers([6, 2]), np.int32(8), *g.noise(2, 9, 8) / 2, m.integers(positions, np.int64)
    y, _, _ = m.GroupQueryAttention(
        *inputs, *[None] * 6, m.integers(counts), num_heads=4, kv_num_heads=2, do_rotary=1, outputs=3
    )
    m.check(*(g.Slice(y, [row, 0], [row + 1, count]) for row, count in enumerate(counts)))


def test_normalized_queries_and_keys(m):
    g = m.g
    (query, key, value), weights = (g.input((1, 3, n)) for n in (64, 32, 32)), g.noise(2, 16)
    attention = partial(m.GroupQueryAttention, num_heads=4, kv_num_heads=2, outputs=3)
    rest = value, None, None, np.int32([2]), np.int32(3)
    fused = attention(query, key, *rest, *[None] * 7, *weights, qk_norm_epsilon=0.5, k_norm_epsilon=0.1)
    actual = pith.InferenceSession(g.model(*fused)).run(None, g.feed)
    g.nodes.clear()
    normalized = [
        g.Reshape(g.SimplifiedLayerNormalization(g.Reshape(x, [-1, 16]), weight, epsilon=epsilon), [1, 3, -1])
        for x, weight, epsilon in zip((query, key), weights, (0.5, 0.1), strict=True)
    ]
    assert_close(actual, reference(g.model(*attention(*normalized, *rest))).run(None, g.feed))


@pytest.mark.parametrize("lengths", [[6, 1], [-1, 1]])
def test_lengths_that_do_not_fit_the_cache_are_an_error(m, lengths):
    session = pith.InferenceSession(m.g.model(*group_query_attention(m, "token")))
    name = next(name for name, value in m.g.feed.items() if value.shape == (2,))
    with pytest.raises(pith.Error, match="seqlens_k does not fit"):
        session.run(None, m.g.feed | {name: np.int32(lengths)})


def test_each_runs_as_one_fused_op(m, tmp_path):
    g = m.g
    x, mask = m.floats(2, 3, 8), m.integers([3, 2])
    outputs = [
        m.Attention(x, g.noise(8, 24), g.noise(24), mask, None, m.floats(1, 2, 3, 3), num_heads=2, unidirectional=1),
        m.MultiHeadAttention(x, x, x, None, mask, num_heads=2),
        *group_query_attention(m, "token", rotated=16, local_window_size=3),
    ]
    layers = json.loads(command("inspect", g.save(tmp_path / "m.onnx", *outputs), "--json").stdout)["layers"]
    assert [layer["op"] for layer in layers].count("Attention") == 3


def check_fused(g, y, tmp_path, absent=("Softmax", "MatMul", "Transpose")):
    g.check(y)
    layers = json.loads(command("inspect", g.save(tmp_path / "m.onnx", y), "--json").stdout)["layers"]
    ops = [layer["op"] for layer in layers]
    assert (ops.count("Attention"), set(absent) & set(ops)) == (1, set())


def test_a_soft_cap_sinks_and_grouped_heads_are_part_of_the_op(m, tmp_path):
    y, _, _ = group_query_attention(m, "later chunk", rotated=16, softcap=1.5, extras=["sink"])
    layers = json.loads(command("inspect", m.g.save(tmp_path / "m.onnx", y), "--json").stdout)["layers"]
    ops = [layer["op"] for layer in layers]
    assert [ops.count(op) for op in ("Attention", "Append", "Rotate", "Softmax", "Unary")] == [1, 2, 2, 0, 0]


def sdpa(g, scores, blocked):
    weights = g.Softmax(g.Add(scores, g.Where(blocked, np.float32(-np.inf), np.float32(0))))
    return g.Where(g.IsNaN(weights), np.float32(0), weights)


SPELLINGS = {
    "guarded": sdpa,
    "filled": lambda g, scores, blocked: g.Softmax(g.Where(blocked, np.float32(-1e4), scores)),
    "kept, then biased": lambda g, scores, blocked: g.Softmax(
        g.Add(g.Where(blocked, scores, np.float32(-5)), g.input((2, 1, 1, 9)))
    ),
    "two masks": lambda g, scores, _: g.Softmax(g.Add(g.input((3, 1, 9)), g.Add(scores, g.input((2, 1, 1, 9))))),
    "capped": lambda g, scores, _: g.Softmax(g.Mul(g.Tanh(g.Div(scores, np.float32(3))), np.float32(3))),
    "scaled at run time": lambda g, scores, _: g.Softmax(g.Div(scores, g.input(np.float32([3])))),
}


@pytest.mark.parametrize("queries", [2, 50])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelled_out_attention_is_fused_with_its_transposes(m, spelling, queries, tmp_path):
    g = m.g
    query, value = (g.Transpose(m.floats(2, length, 3, 8), perm=[0, 2, 1, 3]) for length in (queries, 9))
    key = g.Mul(g.Transpose(m.floats(2, 9, 3, 8), perm=[0, 2, 3, 1]), np.float32(0.6))
    blocked = g.noise(queries, 9) > 0
    blocked[1] = True
    weights = SPELLINGS[spelling](g, g.MatMul(query, key), g.input(blocked))
    check_fused(g, g.Transpose(g.MatMul(weights, value), perm=[0, 2, 1, 3]), tmp_path)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_row_of_nan_stays_unless_the_model_guards_against_it(guarded, tmp_path):
    g = Graph(23)
    query = g.noise(1, 1, 3, 4)
    query[0, 0, 1, 2] = np.nan
    inputs = g.input(query), g.input((1, 1, 4, 4)), g.input((1, 1, 4, 4))
    blocked = np.arange(12).reshape(3, 4) > 6
    if guarded:
        check_fused(g, g.MatMul(sdpa(g, g.MatMul(*inputs[:2]), g.input(blocked)), inputs[2]), tmp_path)
    else:
        (y,) = pith.InferenceSession(g.model(g.Attention(*inputs, g.input(~blocked)))).run(None, g.feed)
        assert (np.isnan(y).all(-1).ravel().tolist(), y[0, 0, 2].tolist()) == ([False, True, False], [0] * 4)


@pytest.mark.parametrize(("axis", "is_grouped"), [(2, True), (1, False)])
def test_only_heads_that_are_repeated_in_a_row_are_a_group(axis, is_grouped, tmp_path):
    g = Graph()
    key, value = (
        g.Reshape(g.Expand(g.Unsqueeze(g.input((1, 2, 5, 5)), [axis]), [1, 2, 2, 5, 5]), [1, 4, 5, 5]) for _ in range(2)
    )
    y = g.MatMul(g.Softmax(g.MatMul(g.input((1, 4, 3, 5)), key)), value)
    check_fused(g, y, tmp_path, ["Expand"] if is_grouped else [])
