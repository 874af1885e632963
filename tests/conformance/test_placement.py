"""Parts that are made inside their Concat, and Splits and Slices that copy nothing. The arena's size shows both."""

import numpy as np
import pytest
from models import Graph, assert_close, reference

import pith

f32 = np.float32


def arena_bytes(g, *outputs, **options):
    """Checks the model, and gives the memory that it takes besides its inputs and outputs."""
    model = g.model(*outputs)
    session = pith.InferenceSession(model, **options)
    results = session.run(None, g.feed)
    assert_close(results, reference(model).run(None, g.feed), 2e-5)
    return session.activation_bytes - sum(array.nbytes for array in [*g.feed.values(), *results])


def conv(g, x, inputs, outputs, size=1, zeros=0.0):
    weights = g.noise(outputs, inputs, size, size) / f32(size * inputs**0.5)
    return g.Conv(x, weights * (g.rng.random(weights.shape) >= zeros), g.noise(outputs), pads=[size // 2] * 4)


def test_any_op_writes_into_a_concat_of_rows():
    g = Graph()
    x = g.input((1, 300, 100))
    inner = g.Concat(g.Sigmoid(x), g.Reshape(g.Transpose(x, perm=[0, 2, 1]), [1, 300, 100]), axis=1)
    y = g.ReduceMax(g.Concat(g.Softmax(x), inner, axis=1), [2])
    assert arena_bytes(g, y) < 1.1 * 3 * g.feed[x].nbytes


@pytest.mark.parametrize(("size", "zeros"), [(1, 0), (3, 0), (1, 0.95)], ids=["gemm", "winograd", "sparse"])
@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_layers_write_into_a_concat_of_channels(size, zeros, activation):
    g = Graph()
    x = conv(g, g.input((2, 3, 37, 45)), 3, 16)
    widths = [70, 61, 64, 80]
    parts = [getattr(g, activation)(conv(g, x, 16, width, size, zeros)) for width in widths]
    y = g.GlobalMaxPool(g.Concat(*parts, axis=1))
    assert arena_bytes(g, y) < 1.5 * 2 * 37 * 45 * sum(widths) * 4


def depthwise(g, x, channels, size, stride=1):
    weights = g.noise(channels, 1, size, size) / f32(size)
    return g.Conv(x, weights, g.noise(channels), group=channels, pads=[size // 2] * 4, strides=[stride] * 2)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize(("channels", "size"), [(12, 3), (72, 3), (40, 5), (36, 7), (33, 9)])
def test_a_ghost_module_is_made_in_place(channels, size, isa):
    """A depthwise layer reads one half of a Concat, and writes the other."""
    g = Graph()
    half = g.Relu(conv(g, g.input((2, 3, 37, 45)), 3, channels))
    y = g.GlobalMaxPool(g.Concat(half, g.Tanh(depthwise(g, half, channels, size)), axis=1))
    assert arena_bytes(g, y, isa_limit=isa, threads=2) < 1.3 * 2 * 37 * 45 * 2 * channels * 4


@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_layers_read_a_split_where_it_lies(stride):
    g = Graph()
    x = g.input((2, 37, 45, 60))
    parts = g.Split(g.Transpose(x, perm=[0, 3, 1, 2]), [20] * 3, axis=1, outputs=3)
    ends = [g.GlobalMaxPool(depthwise(g, part, 20, size, stride)) for part, size in zip(parts, (3, 5, 7), strict=True)]
    assert arena_bytes(g, *ends) < 0.5 * g.feed[x].nbytes


def test_rows_of_an_input_are_not_copied():
    g = Graph()
    x = g.input((1, 900, 100))
    parts = [*g.Split(x, [100, 500, 300], axis=1, outputs=3), g.Slice(x, [7], [-9], [1])]
    assert arena_bytes(g, *(g.ReduceMax(part, [1]) for part in parts)) < 10_000


def test_a_roll_is_one_copy():
    g = Graph()
    x = g.input((4, 200, 100))
    rolled = g.Concat(g.Slice(x, [30], [200], [1]), g.Slice(x, [0], [30], [1]), axis=1)
    assert arena_bytes(g, g.ReduceMax(rolled, [2])) < 1.1 * g.feed[x].nbytes


def test_a_layer_reads_a_slice_of_channels_where_it_lies():
    g = Graph()
    x = g.input((500, 200))
    assert arena_bytes(g, g.MatMul(g.Slice(x, [13], [150], [1]), g.noise(137, 9))) < 10_000


def test_a_small_slice_does_not_keep_its_whole_alive():
    g = Graph()
    x = g.input((1, 900, 100))
    first = g.Slice(g.Softmax(x), [0], [1], [1])
    y = g.ReduceMax(g.Sub(g.Softmax(g.Sub(x, first)), first), [2])
    assert arena_bytes(g, y) < 1.1 * g.feed[x].nbytes


@pytest.mark.parametrize("seed", range(150))
def test_random_cuts_and_joins_at_changing_sizes(seed):
    """Every tensor is [batch, rows, width], with its own rows and width. Views come and go with the batch."""
    g = Graph(seed=seed)
    values = [(g.input((1, 6, 32), ["N", 6, 32]), (6, 32))]

    def pick(fits=lambda sizes: True):
        fitting = [value for value in values if fits(value[1])]
        return fitting[-min(g.rng.geometric(0.35), len(fitting))]

    for _ in range(g.rng.integers(4, 25)):
        (x, sizes), axis = pick(), int(g.rng.integers(2))

        def resized(size, sizes=sizes, axis=axis):
            return (size, sizes[1]) if axis == 0 else (sizes[0], size)

        length, op = sizes[axis], g.rng.choice(["Concat", "Concat", "Split", "Slice", "MatMul", "Tanh", "Sub", "View"])
        if op == "Concat" and length < 200:
            others = [pick(lambda other, like=resized: like(0, other) == like(0)) for _ in range(g.rng.integers(1, 4))]
            joined = g.Concat(x, *(name for name, _ in others), axis=axis + 1)
            values.append((joined, resized(length + sum(other[axis] for _, other in others))))
        elif op == "Split" and length > 1:
            cut = [length // 2, length - length // 2]
            values += zip(g.Split(x, cut, axis=axis + 1, outputs=2), map(resized, cut), strict=True)
        elif op == "Slice" and length > 1:
            begin, step = int(g.rng.integers(length // 2 + 1)), int(g.rng.choice([1, 1, 1, 2]))
            values.append((g.Slice(x, [begin], [length], [axis + 1], [step]), resized(len(range(begin, length, step)))))
        elif op == "MatMul":
            width = int(g.rng.choice([5, 16, 32]))
            values.append((g.MatMul(x, g.noise(sizes[1], width) / f32(sizes[1] ** 0.5)), (sizes[0], width)))
        elif op == "Sub":
            values.append((g.Sub(x, pick(sizes.__eq__)[0]), sizes))
        elif op == "View":
            values.append((g.Reshape(x, [0, sizes[1], sizes[0]]), sizes[::-1]))
        else:
            values.append((g.Tanh(x), sizes))
    model = g.model(*(g.Softmax(name) for name in {values[-1][0]: 0, pick()[0]: 0, pick()[0]: 0}))
    session, expected = pith.InferenceSession(model), reference(model)
    for batch in (1, 3, 1, 2, 0, 1):
        feed = {values[0][0]: g.noise(batch, 6, 32)}
        assert_close(session.run(None, feed), expected.run(None, feed), 2e-5)


@pytest.mark.parametrize("sizes", [(2000,), (40, 50)])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_transposed_convolution_writes_its_phases_in_place(sizes, threads):
    g = Graph()
    rank = len(sizes)
    weights = g.noise(4, 64, *[3] * rank) / 3
    y = g.ConvTranspose(g.input((2, 4, *sizes)), weights, g.noise(64), strides=[2] * rank, pads=[1] * 2 * rank)
    output_bytes = 2 * 64 * 2000 * 2**rank * 4
    assert arena_bytes(g, g.GlobalMaxPool(g.Relu(y)), threads=threads) < 1.15 * output_bytes
