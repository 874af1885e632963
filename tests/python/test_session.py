from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import DIGITS, Graph

import pith


@pytest.fixture
def model():
    g = Graph()
    x = g.input((2, 3), ["N", 3], "x")
    return g.model(g.Neg(x), g.Shape(x))


def test_every_kind_of_source_runs(model, tmp_path):
    onnx.save(model, tmp_path / "é.onnx")
    packed = pith.pack(tmp_path / "é.onnx")
    assert packed == tmp_path / "é.pith"
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for source in (model, model.SerializeToString(), tmp_path / "é.onnx", str(packed), packed.read_bytes()):
        negated, shape = pith.InferenceSession(source, providers=["CPUExecutionProvider"]).run(None, {"x": x})
        assert (negated == -x).all()
        assert shape.tolist() == [2, 3]


def test_ports_read_as_in_onnx_runtime(model):
    session = pith.InferenceSession(model, meta={"author": "nobody"})
    assert session.get_inputs() == [pith.NodeArg("x", "tensor(float)", ["N", 3])]
    assert session.get_outputs()[1].type == "tensor(int64)"
    assert session.get_modelmeta().custom_metadata_map == {"author": "nobody"}


def test_any_strides_go_in_and_results_survive(model):
    session = pith.InferenceSession(model)
    base = np.arange(24, dtype=np.float32).reshape(6, 4)
    views = [
        base[::-2, :3],
        base[:3].T,
        np.broadcast_to(np.float32(2), (5, 3)),
        base[:0, :3],
        base[:2, :3].astype(">f4"),
    ]
    results = [session.run(["t0_0"], {"x": view})[0] for view in views]
    assert all(np.array_equal(result, -view) for result, view in zip(results, views, strict=True))


def test_a_view_of_a_large_result_survives(model):
    session = pith.InferenceSession(model)
    corners = [session.run(None, {"x": np.full((200_000, 3), n, np.float32)})[0][-1:] for n in range(4)]
    assert [corner[0, 0] for corner in corners] == [0, -1, -2, -3]


def test_threads_may_share_a_session(model):
    session = pith.InferenceSession(model)
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: session.run(None, {"x": np.ones((n, 3), np.float32)})[0].sum(), range(200))
    assert list(sums) == [-3 * n for n in range(200)]


@pytest.mark.parametrize(
    ("outputs", "feed", "message"),
    [
        (None, {}, 'input "x" is missing'),
        (None, {"y": np.zeros(1)}, 'no input "y"; it takes "x"'),
        (None, {"x": np.zeros((1, 3))}, "is float64, but the model takes float32"),
        (None, {"x": np.array([["a"]])}, "but the model takes float32"),
        (None, {"x": np.zeros((1, 4), np.float32)}, r"has shape \[1,4\], but the model takes \[N,3\]"),
        (["z"], {"x": np.zeros((1, 3), np.float32)}, 'no output "z"'),
    ],
)
def test_a_wrong_input_says_what_was_expected(model, outputs, feed, message):
    with pytest.raises(pith.Error, match=message):
        pith.InferenceSession(model).run(outputs, feed)


def test_channels_last_data_gets_a_hint():
    with pytest.raises(pith.Error, match=r"takes \[N,1,32,32\] \(is the data channels-last\?\)"):
        pith.InferenceSession(DIGITS / "digits.onnx").run(None, {"picture": np.zeros((1, 32, 32, 1), np.float32)})


@pytest.mark.parametrize("spare", [0, 60, 64, 2000])
def test_a_large_input_is_read_in_place_if_its_page_has_room_for_the_slack(spare):
    g = Graph()
    memory = np.zeros(2_000_000, np.uint8)
    end = memory.size - (memory.ctypes.data + memory.size) % 4096 - spare
    x = memory[end - 1_000_000 : end].view(np.float32)
    x[:] = 2
    session = pith.InferenceSession(g.model(g.ReduceSum(g.input(x, ["N"], "x"))))
    assert session.run(None, {"x": x})[0] == 500_000
    assert (session.memory < x.nbytes) == (spare >= 64)
