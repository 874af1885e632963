import numpy as np
import onnx
import pytest
from models import DIGITS, Graph

import pith


def test_every_unsupported_node_is_listed_at_once():
    g = Graph()
    x = g.Relu(g.input((2,)))
    model = g.model(g.Softmax(g.Second(g.Relu(g.First(x, domain="acme")), domain="acme"), colour="red"))
    with pytest.raises(pith.UnsupportedError) as refusal:
        pith.InferenceSession(model)
    for part in ("3 parts", '"First_1" (acme.First, opset 1)', '"Second_3"', 'attribute "colour"', "--outputs"):
        assert part in str(refusal.value)
    assert pith.InferenceSession(model, outputs=[x]).run(None, {"tx0": [-1, 2]})[0].tolist() == [0, 2]


def test_a_fixed_shape_may_conflict_with_a_constant():
    g = Graph()
    model = g.model(g.Reshape(g.input((1, 4), ["N", 4], "x"), [1, 4]))
    assert pith.InferenceSession(model, shape={"x": [1, 4]}).get_inputs()[0].shape == [1, 4]
    with pytest.raises(pith.Error, match=r'"Reshape_0".*cannot view \[2,4\]'):
        pith.InferenceSession(model, shape={"x": [2, 4]})
    with pytest.raises(pith.Error, match='inputs are "x"'):
        pith.InferenceSession(model, shape={"y": [2, 4]})


def test_packing_repeats_byte_for_byte(tmp_path):
    assert len({pith.pack(DIGITS / "digits.onnx", tmp_path / name).read_bytes() for name in "ab"}) == 1


def test_a_cut_model_is_refused_and_the_old_output_stays(tmp_path):
    whole = (DIGITS / "digits.onnx").read_bytes()
    (tmp_path / "m.pith").write_bytes(b"old")
    for size in (0, 1, 30, len(whole) // 2, len(whole) - 1):
        with pytest.raises(pith.Error, match=r"cut short|empty"):
            pith.pack(whole[:size], tmp_path / "m.pith")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def with_external_weights(folder, location):
    g = Graph()
    model = g.model(g.Add(g.input((2,)), np.float32([0, 0])))
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


def test_external_data_may_be_a_link_as_in_hub_caches(tmp_path):
    path = with_external_weights(tmp_path / "snapshot", "w.bin")
    np.float32([3, 4]).tofile(tmp_path / "blob")
    (tmp_path / "snapshot" / "w.bin").symlink_to("../blob")
    assert pith.InferenceSession(path).run(None, {"tx0": [1, 1]})[0].tolist() == [4, 5]
    with pytest.raises(pith.Error, match="would replace a file of the model"):
        pith.pack(path, tmp_path / "blob")


@pytest.mark.parametrize("location", ["../blob", "a/../../blob", "..\\blob", "{}/blob", "C:blob", "NUL"])
def test_external_data_stays_in_the_model_folder(tmp_path, location):
    np.float32([3, 4]).tofile(tmp_path / "blob")
    with pytest.raises(pith.Error, match="not inside the model's folder"):
        pith.InferenceSession(with_external_weights(tmp_path / "model", location.format(tmp_path)))
