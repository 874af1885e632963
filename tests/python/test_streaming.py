import numpy as np
import pytest
from models import Graph, assert_close, reference
from realtime import assert_fit_for_an_audio_thread

import pith


@pytest.fixture
def stream():
    """An If chooses between two GRUs of different sizes, whose results differ in length."""
    g = Graph()
    frame, state, wide = (
        g.input((4, 1, 300), name="frame"),
        g.input((1, 1, 16), name="state"),
        g.input(np.array(True), name="wide"),
    )
    branches = []
    for prefix, width in (("a", 2000), ("b", 24)):
        body = Graph(prefix=prefix, seed=width)
        hidden = body.MatMul(frame, body.noise(300, width) / 17)
        steps, last = body.GRU(
            hidden,
            body.noise(1, 48, width) / 40,
            body.noise(1, 48, 16) / 4,
            None,
            None,
            state,
            hidden_size=16,
            outputs=2,
        )
        branches.append(body.graph(body.Concat(body.Flatten(steps), body.Flatten(hidden), axis=1), last))
    result, new_state = g.If(wide, then_branch=branches[0], else_branch=branches[1], outputs=2)
    return g.model(g.Tanh(result), new_state), g.feed, new_state


def test_tied_state_carries_over_until_it_is_reset(stream):
    model, feed, new_state = stream
    session, expected = pith.InferenceSession(model), reference(model)
    session.tie(new_state, "state")
    state = np.zeros((1, 1, 16), np.float32)
    for step in range(7):
        inputs = {"frame": feed["frame"] * step, "wide": np.array(step % 2 == 0)}
        if step == 2:
            with pytest.raises(pith.Error):
                session.run(None, inputs | {"frame": feed["frame"][:, :, :5]})
            session.prepare(inputs)
        if step == 4:
            session.reset()
            state = 0 * state
        wanted = expected.run(None, inputs | {"state": state})
        assert_close(session.run(None, inputs), wanted, 2e-4)
        state = wanted[1]


def test_a_tied_cache_grows_and_resets_to_its_first_shape():
    g = Graph()
    longer = g.Concat(g.input((0,), ["N"], "past"), g.input((1,), name="x"), axis=0)
    session = pith.InferenceSession(g.model(longer))
    with pytest.raises(pith.Error, match="set it once"):
        session.tie(longer, "past")
    session.tie(longer, "past", np.zeros(0, np.float32))
    assert [session.run(None, {"x": [n]})[0].tolist() for n in range(3)] == [[0], [0, 1], [0, 1, 2]]
    session.reset()
    assert session.run(None, {"x": [9]})[0].tolist() == [9]


def test_a_prepared_session_is_fit_for_an_audio_thread(stream, tmp_path):
    model, feed, new_state = stream
    assert_fit_for_an_audio_thread(
        model, {new_state: "state"}, [feed | {"wide": np.array(flag)} for flag in (False, True)], tmp_path
    )


def test_noise_is_seeded_and_well_spread():
    g = Graph()
    model = g.model(
        g.RandomNormal(shape=[20000], mean=3.0, scale=2.0),
        g.RandomUniform(shape=[20000], low=-1.0),
        g.RandomUniform(shape=[20000], low=-1.0),
    )
    session = pith.InferenceSession(model)
    (normal, uniform, twin), later = session.run(None, {}), session.run(None, {})
    assert (normal.mean(), normal.std(), uniform.mean(), uniform.std()) == pytest.approx((3, 2, 0, 3**-0.5), abs=0.05)
    assert abs(np.corrcoef([normal, uniform, twin, later[0]]) - np.eye(4)).max() < 0.03
    session.seed(0)
    assert np.array_equal(session.run(None, {})[0], normal)
    session.seed(1)
    assert not np.array_equal(session.run(None, {})[0], normal)
