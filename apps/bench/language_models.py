"""Writes the language and speech models as test folders: python language_models.py OUT_DIR [NAME...]

X_int8, X_fp16 and X_q4 are made from the float model X, by the tools and settings that published files come from. It
needs what suite.py needs, and transformers and onnx-ir. It installs onnxruntime-genai into a temporary folder.
"""

import json
import logging
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import suite
import torch
import transformers
from cases import Tensors, one_thread_onnxruntime, write_data_set
from huggingface_hub import snapshot_download
from onnx import numpy_helper
from onnxruntime import InferenceSession, quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from suite import Builder
from torch import Tensor, nn

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
STORY = (
    "The lighthouse keeper climbed the stairs every evening, counted the ships in the bay, and wrote the number "
    "in a\ngreen notebook. One winter a storm carried off the jetty, so for three weeks nobody could bring him "
    "bread or lamp oil. He\nfished from the rocks, mended the roof, and taught a young gull to knock on the "
    "kitchen window. When the supply boat came at\nlast, its captain asked how he had kept the light burning. The "
    "keeper pointed to the empty shelves where his books had been."
)


def exact_runtime(path: Path) -> InferenceSession:
    """ONNX Runtime with no rewrites, and without the kernels whose answers depend on the CPU."""
    model = onnx.load(path)
    products = [node for node in model.graph.node if node.op_type == "MatMulInteger"]
    weights_and_zeros = {name for node in products for name in node.input[1::2]}
    # Without VNNI, unsigned times signed saturates. Unsigned times unsigned does not.
    for tensor in model.graph.initializer:
        if tensor.name in weights_and_zeros and tensor.data_type == onnx.TensorProto.INT8:
            tensor.CopyFrom(
                numpy_helper.from_array(np.asarray(numpy_helper.to_array(tensor).view(np.uint8) ^ 128), tensor.name)
            )
    for attribute in (attribute for node in model.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1  # Float32 activations, where each kernel would round to eight bits in its own way.
    del model.graph.value_info[:]
    with tempfile.TemporaryDirectory() as work:
        onnx.save(model, exact := Path(work) / path.name)
        return one_thread_onnxruntime(exact, optimize=False)


class WhisperStep(nn.Module):
    """One token of the decoder. Each layer takes its own past keys and values, then those of the sound."""

    def __init__(self, whisper: nn.Module) -> None:
        super().__init__()
        self.whisper = whisper

    def forward(self, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        own, heard = (transformers.DynamicCache(list(zip(past[n::4], past[n + 1 :: 4], strict=True))) for n in (0, 2))
        hidden = self.whisper.model.decoder(
            ids, encoder_hidden_states=ids, past_key_values=transformers.EncoderDecoderCache(own, heard)
        )[0]
        return self.whisper.proj_out(hidden), *(half for layer in own.layers for half in (layer.keys, layer.values))


@torch.no_grad()
def whisper_decoder(folder: Path) -> list[Tensors]:
    name = "openai/whisper-tiny"
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained(name, attn_implementation="eager")
    ids = transformers.AutoTokenizer.from_pretrained(name)(STORY, return_tensors="pt").input_ids
    cache = whisper(0.5 * torch.randn(1, 80, 3000), decoder_input_ids=ids[:, :32]).past_key_values
    sides = {"decoder": cache.self_attention_cache.layers, "encoder": cache.cross_attention_cache.layers}
    past = {
        f"past_key_values.{n}.{side}.{half}": getattr(sides[side][n], half + "s")
        for n in range(4)
        for side in sides
        for half in ("key", "value")
    }
    own = [name for name in past if "decoder" in name]
    feeds = [{"input_ids": ids[:, n : n + 1]} | past | {name: past[name][:, :, :n] for name in own} for n in (32, 5)]
    torch.onnx.export(
        WhisperStep(whisper).eval(),
        tuple(feeds[0].values()),
        folder / "model.onnx",
        input_names=list(feeds[0]),
        output_names=["logits", *(name.replace("past_key_values", "present") for name in own)],
        opset_version=17,
        dynamic_axes={name: {2: "past"} for name in own},
        dynamo=False,
    )
    return [{name: value.numpy() for name, value in feed.items()} for feed in feeds]


def build_smollm(precision: str, model: Path) -> None:
    """Runs onnxruntime-genai's model builder with its defaults for CPUs, and joins the weights to the graph."""
    with tempfile.TemporaryDirectory() as work:
        subprocess.run(
            [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", work, "onnxruntime-genai==0.18.0"],
            check=True,
        )
        options = [
            "-i",
            snapshot_download(SMOLLM),
            "-o",
            "out",
            "-p",
            precision,
            "-e",
            "cpu",
            "--extra_options",
            "hf_token=false",
        ]
        subprocess.run(
            [sys.executable, "onnxruntime_genai/models/builder.py", *options], cwd=work, capture_output=True, check=True
        )
        onnx.save(onnx.load(Path(work) / "out" / "model.onnx"), model)


def smollm(precision: str, steps: list[tuple[int, int]], folder: Path, home: str = "") -> list[Tensors]:
    """Each step is a count of past tokens and one of new ones. `home` is a folder whose model this one shares."""
    model = folder / "model.onnx"
    if home:
        if not (folder.parent / home / model.name).exists():
            write(folder.parent, [home])
        model.unlink(missing_ok=True)
        model.symlink_to(Path("..", home, model.name))
    else:
        build_smollm(precision, model)
    ids = transformers.AutoTokenizer.from_pretrained(SMOLLM)(" ".join(STORY.split() * 3), return_tensors="np").input_ids
    runtime = exact_runtime(model)
    names = [output.name for output in runtime.get_outputs()[1:]]

    def feed(past: int, new: int) -> Tensors:
        cache = runtime.run(names, feed(0, past)) if past else [np.zeros((1, 3, 0, 64), np.float32)] * len(names)
        words = {"input_ids": ids[:, past : past + new], "attention_mask": np.ones((1, past + new), np.int64)}
        return words | {
            name.replace("present", "past_key_values"): value for name, value in zip(names, cache, strict=True)
        }

    return [feed(*step) for step in steps]


def fp16(build: Builder, folder: Path) -> list[Tensors]:
    """Float16 inside, and float32 at the inputs and outputs."""
    feeds = build(folder)
    model = convert_float_to_float16(onnx.load(folder / "model.onnx"), keep_io_types=True)
    OnnxModel.graph_topological_sort(model.graph)
    onnx.save(model, folder / "model.onnx")
    return feeds


def four_bits(build: Builder, folder: Path, **options: object) -> list[Tensors]:
    """The weights of each MatMul in blocks of four-bit numbers. Tables stay float."""
    feeds = build(folder)
    quantizer = MatMulNBitsQuantizer(onnx.load(folder / "model.onnx"), **options)
    quantizer.process()
    quantizer.model.topological_sort()
    onnx.save(quantizer.model.model, folder / "model.onnx")
    return feeds


def dynamic_int8(build: Builder, folder: Path, **options: object) -> list[Tensors]:
    feeds = build(folder)
    quantization.quantize_dynamic(folder / "model.onnx", folder / "model.onnx", **options)
    return feeds


def write(root: Path, names: list[str]) -> None:
    """A tolerance is a share of the largest value in any output, and goes into data.json."""
    for name in names or BUILDERS:
        torch.manual_seed(0)
        folder = root / name
        folder.mkdir(parents=True, exist_ok=True)
        feeds = BUILDERS[name](folder)
        runtime, largest = exact_runtime(folder / "model.onnx"), 0.0
        for number, inputs in enumerate(feeds):
            outputs = dict(
                zip((output.name for output in runtime.get_outputs()), runtime.run(None, inputs), strict=True)
            )
            write_data_set(folder, number, inputs, outputs)
            largest = max(largest, *(float(np.abs(value).max()) for value in outputs.values()))
        if name in TOLERANCES:
            (folder / "data.json").write_text(json.dumps({"rtol": 0, "atol": TOLERANCES[name] * largest}))
        print(name, flush=True)


TOKEN = [(256, 1), (17, 1)]
BUILDERS: dict[str, Builder] = {
    "minilm_fp16": partial(fp16, suite.DENSE["minilm"]),
    "minilm_q4": partial(four_bits, suite.DENSE["minilm"], block_size=32, is_symmetric=True),
    "smollm_token": partial(smollm, "fp32", TOKEN),
    "smollm_q4_prompt": partial(smollm, "int4", [(0, 128), (9, 5)]),
    "smollm_q4_token": partial(smollm, "int4", TOKEN, home="smollm_q4_prompt"),
    "whisper_decoder": whisper_decoder,
    "whisper_decoder_int8": partial(dynamic_int8, whisper_decoder),
}
# A value that rounds the other way upsets each later quantizer, so right runtimes differ by the noise of quantizing.
# Beside each tolerance: the worst error of a right runtime, then that of a wrong one.
TOLERANCES = {
    "minilm_fp16": 1e-2,  # 3e-4; 0.23 for one bias dropped
    "minilm_q4": 2e-4,  # 4e-7; 0.012 for int8 activations, which this model does not allow
    "smollm_q4_prompt": 0.1,  # 0.042; 0.4 for one activation scale a row, not a block
    "smollm_q4_token": 0.1,  # 0.02; 0.51 for one layer's nibbles swapped
    "whisper_decoder_int8": 0.06,  # 0.032; 0.095 for one layer's scale off by a fifth
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)  # The quantizers write a line for every node.
    write(Path(sys.argv[1]), sys.argv[2:])
