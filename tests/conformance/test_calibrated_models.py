"""Trained networks, calibrated by Pith and by ONNX Runtime's quantize_static on the same pictures.

Both are compared with ONNX Runtime's float outputs on other pictures. Run with -s to see the errors.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import reference
from onnxruntime import quantization
from PIL import Image
from wheels import photos

import pith

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]

FOR_CALIBRATION = ["camera.png", "chelsea.png", "rocket.jpg", "brick.png", "ihc.png", "motorcycle_left.png"]
UNSEEN = ["astronaut.png", "coffee.png", "coins.png", "grass.png", "hubble_deep_field.jpg", "retina.jpg"]
IMAGENET = {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "channels": "rgb"}


def from_timm(name):
    def save(path):
        torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
        network = timm.create_model(name, pretrained=True).eval()
        torch.onnx.export(network, (torch.zeros(1, 3, 224, 224),), path, opset_version=17, dynamo=False)

    return save


def from_others(name):
    def save(path):
        if not (source := Path(os.environ.get("PITH_MODELS", "models")) / name).exists():
            pytest.skip(f"$PITH_MODELS has no {name}")
        model = onnx.load(source)
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [value for value in model.graph.input if value.name not in weights]
        del model.graph.input[:]
        model.graph.input.extend(inputs)
        model.ir_version = 7
        onnx.save(onnx.version_converter.convert_version(model, 13), path)  # The first with a scale for each channel.

    return save


NETWORKS = {
    "resnet18": (from_timm("resnet18.a1_in1k"), (224, 224), IMAGENET),
    "resnet50": (from_timm("resnet50.a1_in1k"), (224, 224), IMAGENET),
    "ultraface": (
        from_others("ultraface/version-RFB-320.onnx"),
        (320, 240),
        {"scale": 1, "mean": 127, "std": 128, "channels": "rgb"},
    ),
    "yunet": (
        from_others("yunet/yunet_n_dynamic.onnx"),
        (320, 256),
        {"scale": 1, "mean": 0, "std": 1, "channels": "bgr"},
    ),
}


def crops(names, size, count=18):
    rng = np.random.default_rng(0)
    for number in range(count):
        photo = Image.open(photos() / names[number % len(names)]).convert("RGB")
        width, height = np.array(photo.size) * rng.uniform(0.6, 1)
        x, y = rng.uniform(0, photo.width - width), rng.uniform(0, photo.height - height)
        yield photo.resize(size, Image.Resampling.BILINEAR, (x, y, x + width, y + height))


def as_input(picture, recipe):
    pixels = np.asarray(picture)[..., :: -1 if recipe["channels"] == "bgr" else 1]
    return (
        np.float32((pixels * float(recipe["scale"]) - recipe["mean"]) / recipe["std"]).transpose(2, 0, 1)[None].copy()
    )


def mean_error(session, feeds, expected):
    """The root mean square error of each output as a share of its size, averaged over the outputs."""
    actual = zip(*(session.run(None, feed) for feed in feeds), strict=True)
    pairs = zip(actual, zip(*expected, strict=True), strict=True)
    return np.mean([np.linalg.norm(np.subtract(got, wanted)) / np.linalg.norm(wanted) for got, wanted in pairs])


@pytest.mark.parametrize("name", NETWORKS)
def test_as_close_to_float_as_quantize_static(name, tmp_path):
    save, size, recipe = NETWORKS[name]
    save(path := tmp_path / "model.onnx")
    exact = reference(onnx.load(path))
    port = exact.get_inputs()[0].name
    (folder := tmp_path / "samples").mkdir()
    for number, picture in enumerate(crops(FOR_CALIBRATION, size)):
        picture.save(folder / f"{number}.png")

    class Samples(quantization.CalibrationDataReader):
        remaining = ({port: as_input(picture, recipe)} for picture in crops(FOR_CALIBRATION, size))

        def get_next(self):
            return next(self.remaining, None)

    quantization.quant_pre_process(path, theirs := tmp_path / "theirs.onnx", skip_symbolic_shape=True)
    quantization.quantize_static(
        theirs, theirs, Samples(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    feeds = [{port: as_input(picture, recipe)} for picture in crops(UNSEEN, size)]
    expected = [exact.run(None, feed) for feed in feeds]
    errors = {
        "ONNX Runtime": mean_error(reference(onnx.load(theirs)), feeds, expected),
        "Pith": mean_error(pith.InferenceSession(path, calibrate=folder, **recipe), feeds, expected),
        "all int8": mean_error(pith.InferenceSession(path, calibrate=folder, max_error=1, **recipe), feeds, expected),
    }
    print(name, {key: f"{error:.2%}" for key, error in errors.items()})
    assert max(errors["Pith"], errors["all int8"]) <= errors["ONNX Runtime"]
