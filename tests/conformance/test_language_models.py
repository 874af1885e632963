"""Real language and speech models against ONNX Runtime, and the examples that run them."""

import json
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import ROOT, assert_close, command, reference
from programs import output_of

import pith

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]
torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
hub = pytest.importorskip("huggingface_hub")
tokenizers = pytest.importorskip("tokenizers")

EXAMPLES = ROOT / "apps" / "examples" / "language"
PROMPT = "The lighthouse keeper climbed the stairs every evening, and"


@pytest.fixture(scope="module")
def smollm(tmp_path_factory):
    """In float32, from ONNX Runtime's model builder."""
    work, source = tmp_path_factory.mktemp("smollm"), hub.snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct")
    output_of(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", work, "onnxruntime-genai==0.18.0")
    options = ["-i", source, "-o", "out", "-p", "fp32", "-e", "cpu", "--extra_options", "hf_token=false"]
    output_of(sys.executable, "onnxruntime_genai/models/builder.py", *options, cwd=work, timeout=900)
    pith.pack(work / "out" / "model.onnx", work / "out" / "model.pith")
    return work / "out"


def test_greedy_decoding_gives_onnx_runtimes_tokens(smollm):
    prompt = tokenizers.Tokenizer.from_file(str(smollm / "tokenizer.json")).encode(PROMPT).ids
    runtime, session = reference(onnx.load(smollm / "model.onnx")), pith.InferenceSession(smollm / "model.pith")
    presents = [port.name for port in runtime.get_outputs() if port.name != "logits"]
    past = {name.replace("present", "past_key_values"): np.zeros((1, 3, 0, 64), np.float32) for name in presents}
    for present, (name, empty) in zip(presents, past.items(), strict=True):
        session.tie(present, name, empty)
    tokens, new = [], prompt
    for _ in range(64):
        feed = {"input_ids": np.array([new]), "attention_mask": np.ones((1, len(prompt) + len(tokens)), np.int64)}
        wanted, *cache = runtime.run(["logits", *presents], feed | past)
        (logits,) = session.run(["logits"], feed)
        assert_close([logits], [wanted], 2e-4)
        past, new = dict(zip(past, cache, strict=True)), [int(wanted[0, -1].argmax())]
        assert logits[0, -1].argmax() == new[0]
        tokens += new
    (generate,) = (ROOT / "build" / "default").rglob("generate")
    assert output_of(generate, smollm / "model.pith", 64, *prompt).split() == list(map(str, tokens))


def test_the_chat_answers_and_takes_back_turns(smollm):
    question = "What is the capital of France?\n"
    lines = f"{question}/undo\n{question}Name a fruit.\n/new\n{question}"
    files = smollm / "model.pith", smollm / "tokenizer.json"
    said = output_of(sys.executable, EXAMPLES / "chat.py", *files, "--most", 24, input=lines.encode()).split("> ")
    assert "Paris" in said[1]
    assert said[1] == said[3] == said[6] != said[4]


def test_whisper_writes_down_what_piper_says(tmp_path):
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    settings = Path(hub.hf_hub_download("rhasspy/piper-voices", voice + ".json"))
    numbers = json.loads(settings.read_bytes())["phoneme_id_map"]
    phonemes = "^ðə wˈɛðɚ ɪz vˈɛɹi kˈoʊld tədˈeɪ.$"  # noqa: RUF001
    ids = [number for phoneme in phonemes for number in numbers[phoneme] + numbers["_"]]
    feed = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": np.float32([0, 1, 0])}
    sound = reference(onnx.load(hub.hf_hub_download("rhasspy/piper-voices", voice))).run(None, feed)[0].ravel()
    with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
        file.setparams((1, 2, 22050, 0, "NONE", ""))
        file.writeframes((sound / abs(sound).max() * 20000).astype("<i2").tobytes())
    text = output_of(sys.executable, EXAMPLES / "transcribe.py", tmp_path / "speech.wav")
    assert text.strip().lower() == "the weather is very cold today."


class Step(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask, keys, values):
        result = self.model(ids, attention_mask=mask, past_key_values=transformers.DynamicCache([(keys, values)]))
        return result.logits, result.past_key_values.layers[0].keys, result.past_key_values.layers[0].values


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_each_of_pytorchs_spellings_reads_its_cache_in_place(attention, dynamo, tmp_path):
    torch.manual_seed(0)
    sizes = {"vocab_size": 100, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        num_attention_heads=4, num_key_value_heads=2, attn_implementation=attention, **sizes
    )

    def feed(new, past):
        words = {"ids": torch.randint(100, (2, new)), "mask": torch.ones(2, past + new, dtype=torch.long)}
        return words | {name: torch.randn(2, 2, past, 16) for name in ("keys", "values")}

    free = {"ids": [0, 1], "mask": [0, 1], "keys": [0, 2], "values": [0, 2]}
    shapes = {"dynamic_shapes": tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in free.values())}
    step, path = Step(transformers.LlamaForCausalLM(config)).eval(), tmp_path / "m.onnx"
    options = shapes if dynamo else {"dynamic_axes": free, "opset_version": 17}
    names = {"input_names": list(free), "output_names": ["y", "all keys", "all values"]}
    torch.onnx.export(step, tuple(feed(3, 5).values()), path, dynamo=dynamo, external_data=False, **names, **options)

    layers = json.loads(command("inspect", path, "--json").stdout)["layers"]
    assert not {"Softmax", "MatMul"} & {layer["op"] for layer in layers}
    inputs = {name: value.numpy() for name, value in feed(1, 4000).items()}
    session, expected = pith.InferenceSession(path), reference(onnx.load(path)).run(None, inputs)
    weights = session.memory
    for name in ("keys", "values"):
        session.tie(f"all {name}", name, inputs.pop(name))
    assert_close(session.run(None, inputs), expected, 2e-4)
    assert session.memory - weights < 2 * (expected[1].nbytes + expected[2].nbytes)
