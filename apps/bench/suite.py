"""Writes the benchmark models as test folders: python suite.py OUT_DIR [NAME...]

Other people's models and pictures come from the folder $PITH_MODELS; docs/performance.md lists them.
"""

import os
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import networks
import numpy as np
import onnx
import timm
import torch
import torchvision
from cases import Array, Tensors, record_onnxruntime
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from onnxruntime import quantization
from PIL import Image
from torch import nn

MODELS = Path(os.environ.get("PITH_MODELS", "models"))
IMAGE = (1, 3, 224, 224)
Builder = Callable[[Path], list[Tensors]]


def noise(*shape: int) -> Array:
    return torch.randn(shape).numpy()


def photo(name: str) -> Array:
    pixels = np.asarray(Image.open(MODELS / "winml" / name).convert("RGB").resize(IMAGE[2:])) / 255
    return ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None].astype(np.float32)


def untrained(make: Callable[[], nn.Module], folder: Path, shape: tuple[int, ...] = IMAGE) -> list[Tensors]:
    networks.export(networks.calibrated(make(), shape), shape, folder)
    return [{"input_1": noise(*shape)}]


def trained(name: str, folder: Path) -> list[Tensors]:
    networks.export(timm.create_model(name, pretrained=True), IMAGE, folder)
    return [{"input_1": photo("kitten_224.png")}, {"input_1": photo("fish.png")}]


def fastai(folder: Path) -> list[Tensors]:
    networks.export(networks.calibrated(networks.fastai_resnet34(), IMAGE), IMAGE, folder, opset=9, dynamic=True)
    return [{"input_1": noise(batch, *IMAGE[1:])} for batch in (1, 3)]


def pruned_cnn(make: Callable[[], nn.Module], zeros: float, block: int, folder: Path) -> list[Tensors]:
    return untrained(lambda: networks.prune_pointwise(make(), zeros, block), folder)


def copied(source: str, feeds: Callable[[], list[Tensors]], folder: Path) -> list[Tensors]:
    shutil.copyfile(MODELS / source, folder / "model.onnx")
    return feeds()


def tokens(batch: int, length: int) -> Tensors:
    ids = torch.randint(1000, 20000, (batch, length)).numpy()
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def minilm(file: str, folder: Path) -> list[Tensors]:
    shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}"), folder / "model.onnx")
    return [tokens(1, 128), tokens(3, 17)]


def pruned_minilm(zeros: float, block: int, folder: Path) -> list[Tensors]:
    feeds = minilm("model.onnx", folder)
    model = onnx.load(folder / "model.onnx")
    weights = {node.input[1] for node in model.graph.node if node.op_type == "MatMul"}
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            matrix = networks.pruned(torch.tensor(numpy_helper.to_array(tensor)).T, zeros, block).T
            tensor.CopyFrom(numpy_helper.from_array(matrix.numpy(), tensor.name))
    onnx.save(model, folder / "model.onnx")
    return feeds


def int8(build: Builder, folder: Path) -> list[Tensors]:
    """Per-channel QDQ, as ONNX Runtime's own quantizer writes it."""
    feeds = build(folder)

    class Samples(quantization.CalibrationDataReader):
        remaining = iter(feeds)

        def get_next(self) -> Tensors | None:
            return next(self.remaining, None)

    model = folder / "model.onnx"
    quantization.quantize_static(
        model, model, Samples(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )
    return feeds


def speech_frames() -> list[Tensors]:
    return [{"input": 0.1 * noise(1, 576), "state": 0.1 * noise(2, 1, 128), "sr": np.array(16000)}]


def spectrum_frames() -> list[Tensors]:
    caches = {"conv_cache": (2, 1, 16, 16, 33), "tra_cache": (2, 3, 1, 1, 16), "inter_cache": (2, 1, 33, 16)}
    return [{"mix": noise(1, 257, 1, 2)} | {name: 0.1 * noise(*shape) for name, shape in caches.items()}]


def images(*shapes: tuple[int, ...], mean: float = 0, spread: float = 1) -> Callable[[], list[Tensors]]:
    return lambda: [{"input": mean + spread * noise(*shape)} for shape in shapes]


def piper(folder: Path) -> list[Tensors]:
    """Text to speech. Both noise scales are zero, so that the sound repeats."""
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    shutil.copyfile(hf_hub_download("rhasspy/piper-voices", voice), folder / "model.onnx")
    scales = np.array([0, 1, 0], np.float32)
    return [
        {"input": torch.randint(14, 38, (1, n)).numpy(), "input_lengths": np.array([n]), "scales": scales}
        for n in (30, 9)
    ]


DENSE: dict[str, Builder] = {
    "resnet18": partial(trained, "resnet18.a1_in1k"),
    "resnet34_fastai": fastai,
    "resnet50": partial(trained, "resnet50.a1_in1k"),
    "unet": partial(untrained, networks.UNet, shape=(1, 3, 180, 320)),
    "mobilenet_v1": partial(untrained, networks.mobilenet_v1),
    "mobilenet_v2": partial(untrained, torchvision.models.mobilenet_v2),
    "efficientnet_b0": partial(untrained, torchvision.models.efficientnet_b0),
    "ultraface": partial(copied, "ultraface/version-RFB-320.onnx", images((1, 3, 240, 320))),
    "yunet": partial(
        copied, "yunet/yunet_n_dynamic.onnx", images((1, 3, 480, 640), (2, 3, 96, 160), mean=128, spread=40)
    ),
    "minilm": partial(minilm, "model.onnx"),
    "piper": piper,
    "silero_vad": partial(copied, "silero-vad/silero_vad.onnx", speech_frames),
    "gtcrn": partial(copied, "gtcrn/gtcrn.onnx", spectrum_frames),
}
PRUNED: dict[str, Builder] = {
    "mobilenet_v1_90_4x1": partial(pruned_cnn, networks.mobilenet_v1, 0.9, 4),
    "mobilenet_v1_90_1x1": partial(pruned_cnn, networks.mobilenet_v1, 0.9, 1),
    "mobilenet_v2_80_4x1": partial(pruned_cnn, torchvision.models.mobilenet_v2, 0.8, 4),
    "mobilenet_v2_90_4x1": partial(pruned_cnn, torchvision.models.mobilenet_v2, 0.9, 4),
    "minilm_90_4x1": partial(pruned_minilm, 0.9, 4),
    "minilm_90_1x1": partial(pruned_minilm, 0.9, 1),
}
# The race under a budget frees its height and width.
LARGE: dict[str, Builder] = {"upscaler_1080p": partial(untrained, networks.Upscaler, shape=(1, 3, 36, 64))}
INT8: dict[str, Builder] = {
    "resnet50_int8": partial(int8, DENSE["resnet50"]),
    "mobilenet_v2_int8": partial(int8, DENSE["mobilenet_v2"]),
    "minilm_int8": partial(minilm, "model_quantized.onnx"),
}


def write(builders: dict[str, Builder], root: Path, names: list[str]) -> None:
    for name in names or builders:
        torch.manual_seed(0)
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        record_onnxruntime(folder, builders[name](folder))
        print(name, flush=True)


if __name__ == "__main__":
    write(DENSE | PRUNED | LARGE | INT8, Path(sys.argv[1]), sys.argv[2:])
