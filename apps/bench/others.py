"""Writes test folders for networks outside the suite, from the models that `./dev test long` exported."""

import argparse
import os
import shutil
from pathlib import Path

import numpy as np
from cases import Array, one_thread_onnxruntime, record_onnxruntime


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).random(shape, np.float32)


PICTURE = [noise(1, 3, 224, 224)]
SENTENCE = [np.random.default_rng(0).integers(100, 2000, (1, 128)), np.ones((1, 128), np.int64)]
INPUTS = {
    "convnext": PICTURE,
    "densenet": PICTURE,
    "mobilenet_v3": PICTURE,
    "regnet": PICTURE,
    "shufflenet": PICTURE,
    "swin": PICTURE,
    "deeplab": [noise(1, 3, 320, 320)],
    "dinov2": PICTURE,
    "distilbert": SENTENCE,
    "whisper_encoder": [noise(1, 80, 3000) - 0.7],  # In the range of log-mel spectra.
    "wav2vec2": [noise(1, 16000) - 0.5],
    "paddle_text_detector": [noise(1, 3, 480, 640)],
    "paddle_text_reader": [noise(1, 3, 48, 320)],
    "tensorflow_basic_pitch": [(noise(1, 43844, 1) - 0.5) / 1000],
    # "Hello world." Most random styles make it roar, and ONNX Runtime then disagrees with itself. This one speaks.
    "kokoro": [
        np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        (np.random.default_rng(2).standard_normal((1, 256)) * 0.15).astype(np.float32),
        np.ones(1, np.float32),
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder to write into")
    suite = parser.parse_args().suite
    exported = Path(os.environ.get("PITH_CACHE", Path.home() / ".cache" / "pith")) / "real-models"
    for name, inputs in INPUTS.items():
        (suite / name).mkdir(parents=True, exist_ok=True)
        model = shutil.copyfile(exported / f"{name}.onnx", suite / name / "model.onnx")
        names = [port.name for port in one_thread_onnxruntime(model, optimize=False).get_inputs()]
        record_onnxruntime(suite / name, [dict(zip(names, inputs, strict=True))])


if __name__ == "__main__":
    main()
