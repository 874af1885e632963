"""A decoder's cache, tied or fed from outside, against ONNX Runtime fed from outside."""

import numpy as np
import pytest
from models import Graph, assert_close, reference

import pith

BATCH, HEADS, SHARED, SIZE = 2, 4, 2, 32


def split(g, x, heads, perm=(0, 2, 1, 3)):
    return g.Transpose(g.Reshape(x, [BATCH, -1, heads, SIZE]), perm=perm)


def product(g, query, transposed_keys, values):
    return g.MatMul(g.Softmax(g.Mul(g.MatMul(query, transposed_keys), np.float32(0.2))), values)


def group_query(g, new, past):
    tables, lengths = np.cos(g.noise(2, 4000, SIZE // 2)), ("last", "total")
    options = {"num_heads": HEADS, "kv_num_heads": SHARED, "do_rotary": 1}
    return g.GroupQueryAttention(*new, *past, *lengths, *tables, outputs=3, domain="com.microsoft", **options)


def multi_head(g, new, past):
    query = g.Slice(new[0], [0], [SHARED * SIZE], [2])
    return g.MultiHeadAttention(
        query, *new[1:], *[None] * 3, *past, num_heads=SHARED, outputs=3, domain="com.microsoft"
    )


def standard(g, new, past):
    return g.Attention(*new, None, *past, q_num_heads=HEADS, kv_num_heads=SHARED, outputs=3)


def appended(g, new, past):
    return [g.Concat(old, split(g, x, SHARED), axis=-2) for old, x in zip(past, new[1:], strict=True)]


def exported(g, new, past):
    """torch.export works the length out from the inputs."""
    return repeated(g, new, past, g.Add(g.Shape(past[0], start=2, end=3), g.Shape(new[0], start=1, end=2)))


def repeated(g, new, past, total=None):
    """As PyTorch's exporter spells Llama's."""

    def repeat(x):
        length = total or g.Shape(x, start=2, end=3)
        sizes = g.Concat([BATCH, SHARED, HEADS // SHARED], length, [SIZE], axis=0)
        wide = g.Expand(g.Unsqueeze(x, [2]), sizes if total else g.Where(g.Equal(sizes, [-1] * 5), [1] * 5, sizes))
        return g.Reshape(wide, g.Concat([BATCH, HEADS], length, [SIZE], axis=0))

    present = appended(g, new, past)
    keys, values = map(repeat, present)
    return product(g, split(g, new[0], HEADS), g.Transpose(keys, perm=[0, 1, 3, 2]), values), *present


def flattened(g, new, past):
    """As BART's and Whisper's older exports do it, with the weights seen by others, so that nothing is fused."""
    present = appended(g, new, past)
    query, keys, values = (g.Reshape(x, [BATCH * SHARED, -1, SIZE]) for x in (split(g, new[0], HEADS), *present))
    weights = g.Softmax(g.MatMul(query, g.Transpose(keys, perm=[0, 2, 1])))
    return g.Add(g.MatMul(weights, values), g.ReduceMax(weights)), *present


def regrouped(g, new, past):
    """A view that mixes the heads with the tokens needs the cache dense."""
    present = appended(g, new, past)
    query, keys, values = (g.Reshape(x, [BATCH, -1, SIZE]) for x in (new[0], *present))
    return product(g, query, g.Transpose(keys, perm=[0, 2, 1]), values), *present


def merged(g, new, past):
    """The first step takes a branch that ignores the past."""
    later, first = Graph(prefix="later"), Graph(prefix="first")
    fresh = [split(first, x, SHARED) for x in new[1:]]
    alone = first.Attention(split(first, new[0], HEADS), *fresh)
    branches = {"then_branch": later.graph(*repeated(later, new, past)), "else_branch": first.graph(alone, *fresh)}
    return g.If("has_past", outputs=3, **branches)


def watched(g, new, past):
    """Another op reads the cache, which is therefore copied."""
    y, *present = standard(g, new, past)
    return g.Add(y, g.ReduceMax(g.Add(*present))), *present


IN_PLACE = [group_query, multi_head, standard, repeated, exported, flattened, regrouped, merged]


class Decoder:
    def __init__(self, spelling, **options):
        g = self.g = Graph(23)
        self.widths = {"q": HEADS * SIZE, "k": SHARED * SIZE, "v": SHARED * SIZE}
        new = [g.input((BATCH, 1, width), [BATCH, "L", width], name) for name, width in self.widths.items()]
        self.empty = {name: np.zeros((BATCH, SHARED, 0, SIZE), np.float32) for name in ("keys", "values")}
        past = [g.input(value, [BATCH, SHARED, "T", SIZE], name) for name, value in self.empty.items()]
        for name, value in self.lengths(0, 1).items():
            g.input(value, name=name)
        self.outputs = list(spelling(g, new, past))
        model = g.model(*self.outputs)
        self.session, self.expected = pith.InferenceSession(model, **options), reference(model)
        self.past = dict(self.empty)

    @staticmethod
    def lengths(past, new):
        return {
            "last": np.int32([past + new - 1] * BATCH),
            "total": np.int32(past + new),
            "has_past": np.array(past > 0),
        }

    def tie(self):
        for output, (name, value) in zip(self.outputs[1:], self.empty.items(), strict=True):
            self.session.tie(output, name, value)
        return self

    def feed(self, count):
        new = {name: self.g.noise(BATCH, count, width) for name, width in self.widths.items()}
        return new | self.lengths(self.past["keys"].shape[2], count)

    def step(self, count, shown=1, more=None):
        feed = self.feed(count)
        wanted = self.expected.run(None, {name: np.asarray(x) for name, x in (feed | self.past).items()})
        results = self.session.run(self.outputs[:shown], feed | (more or {}))
        assert_close(results, wanted[:shown], 2e-5)
        self.past = dict(zip(self.past, wanted[1:], strict=True))
        return results


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("spelling", [*IN_PLACE, watched])
def test_a_tied_cache_follows_steps_cuts_and_resets(spelling, threads):
    decoder = Decoder(spelling, threads=threads).tie()
    decoder.step(20)
    for step in range(150):
        if step == 7:
            decoder.session.prepare(decoder.feed(1))
        if step == 9:
            decoder.session.trim()
        if step in (11, 148):
            decoder.session.truncate(step - 5)
            decoder.past = {name: x[:, :, : step - 5].copy() for name, x in decoder.past.items()}
        decoder.step(1, shown=3 if step % 40 == 3 else 1)
    decoder.session.reset()
    decoder.past = dict(decoder.empty)
    decoder.step(3, shown=3)
    decoder.step(1, shown=3)


@pytest.mark.parametrize("spelling", [*IN_PLACE, watched])
def test_a_tied_cache_is_held_once_unless_something_else_reads_it(spelling):
    decoder = Decoder(spelling).tie()
    idle, past = decoder.session.memory, {name: decoder.g.noise(BATCH, SHARED, 3000, SIZE) for name in decoder.past}
    for name, value in past.items():
        decoder.session.set_input(name, value)
    decoder.past = past
    for _ in range(3):
        decoder.step(1)
    copies = (decoder.session.memory - idle) / sum(value.nbytes for value in past.values())
    assert (copies < 1.9) == (spelling in IN_PLACE), copies


@pytest.mark.parametrize("spelling", [*IN_PLACE, watched])
def test_a_cache_from_outside_and_earlier_results_stay_as_they_were(spelling):
    decoder = Decoder(spelling)
    results, kept = decoder.step(90, 3, decoder.past), []
    for step in range(30):
        if step % 4 == 0:
            kept.append((results[1][0, 1:], results[1][0, 1:].copy()))
        if step == 10:
            decoder.session.prepare(decoder.feed(1) | decoder.past)
        results = decoder.step(1, 3, dict(zip(decoder.past, results[1:], strict=True)))
    assert all(np.array_equal(view, copy) for view, copy in kept)


def test_large_arrays_are_not_copied_into_the_session():
    decoder = Decoder(group_query)
    decoder.past = {name: decoder.g.noise(BATCH, SHARED, 3000, SIZE) for name in decoder.past}
    past = decoder.past
    for _ in range(3):
        past = dict(zip(past, decoder.step(1, 3, past)[1:], strict=True))
        # It holds the first results, whose size was not known ahead. Later ones would have made that memory grow.
        assert decoder.session.memory < 2.25 * past["keys"].nbytes


def test_a_tied_buffer_of_fixed_size_is_updated_in_place_but_not_by_prepare():
    decoder = Decoder(group_query)
    decoder.empty = {name: np.zeros((BATCH, SHARED, 16, SIZE), np.float32) for name in decoder.empty}
    session, past = decoder.tie().session, decoder.empty
    for length in range(5):
        feed = {name: np.asarray(x) for name, x in (decoder.feed(1) | decoder.lengths(length, 1)).items()}
        session.prepare(feed | decoder.lengths(0, 1))
        wanted = decoder.expected.run(None, feed | past)
        assert_close(session.run(None, feed), wanted, 2e-5)
        past = dict(zip(past, wanted[1:], strict=True))


def test_an_input_can_be_given_once():
    g = Graph()
    session = pith.InferenceSession(g.model(g.Add(g.input((20000,), name="sound"), g.input((1,), name="x"))))
    sound = np.ones(20000, np.float32)
    session.set_input("sound", sound)
    sound[:] = 5
    assert [session.run(None, {"x": [n]})[0][-1] for n in range(2)] == [1, 2]
    assert session.run(None, {"x": [0], "sound": sound})[0][-1] == 5
    sound[:] = 6
    assert session.run(None, {"x": [0]})[0][-1] == 5


def test_state_of_another_type_is_cut_along_the_axis_that_grew():
    g = Graph()
    past = g.input(np.zeros((2, 0), np.float16), [2, "T"], "past")
    longer = g.Cast(g.Concat(g.Cast(past, to=1), g.input((2, 1), name="x"), axis=1), to=10)
    session = pith.InferenceSession(g.model(longer))
    session.tie(longer, "past", g.feed["past"])
    for n in range(3):
        session.run(None, {"x": [[n], [-n]]})
    session.truncate(2)
    assert session.run(None, {"x": [[7], [8]]})[0].tolist() == [[0, 1, 7], [0, -1, 8]]
    with pytest.raises(pith.Error, match="whole number"):
        session.truncate(1.5)
