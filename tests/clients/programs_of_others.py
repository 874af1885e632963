"""Other people's programs, unmodified, each with something to work on. Importing this must stay cheap: it is timed."""

# ruff: noqa: RUF001
import json
import os
import re
import wave
from collections.abc import Callable
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from stage import InPython, Result, Stage

ROOT = Path(__file__).resolve().parents[2]
MODELS = Path(os.environ.get("PITH_MODELS", "models")).resolve()
SHERPA = "sherpa-onnx-bin==2.0.1 sherpa-onnx-core==2.0.1"
LEXICON = {
    "the": "ðə",
    "quick": "kwˈɪk",
    "brown": "bɹˈaʊn",
    "fox": "fˈɑːks",
    "jumps": "dʒˈʌmps",
    "over": "ˈoʊvɚ",
    "lazy": "lˈeɪzi",
    "dog": "dˈɑːɡ",
}
SENTENCE = "the quick brown fox jumps over the lazy dog"


def others_model(name: str) -> Path:
    if not (MODELS / name).exists():
        raise FileNotFoundError(f"$PITH_MODELS has no {name}")
    return MODELS / name


def read_wav(path: Path | str) -> np.ndarray:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(-1), np.int16).astype(np.float32) / 32768


def with_metadata(source: Path, target: Path, **metadata: object) -> Path:
    """sherpa-onnx reads a model's settings from its metadata."""
    import onnx

    model = onnx.load(source)
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, target)
    return target


def voice(_work: Path) -> Path:
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", name + ".json")
    return Path(hf_hub_download("rhasspy/piper-voices", name))


def phoneme_numbers(work: Path) -> dict[str, int]:
    table = json.loads(Path(f"{voice(work)}.json").read_text())["phoneme_id_map"]
    return {phoneme: numbers[0] for phoneme, numbers in table.items()}


def speech(work: Path) -> Path:
    """Half a minute at 16 kHz: one sentence at six speeds, with pauses, over noise."""
    import onnxruntime

    if not (path := work / "speech.wav").exists():
        numbers, session = phoneme_numbers(work), onnxruntime.InferenceSession(voice(work))
        ids = [
            n for phoneme in f"^{' '.join(LEXICON[word] for word in SENTENCE.split())}.$" for n in (numbers[phoneme], 0)
        ]
        parts = []
        for length in np.linspace(0.8, 1.3, 6):
            feed = {
                "input": np.array([ids]),
                "input_lengths": np.array([len(ids)]),
                "scales": np.float32([0, length, 0]),
            }
            sound = session.run(None, feed)[0].ravel()
            parts += [np.zeros(24000), np.interp(np.arange(0, len(sound), 22050 / 16000), np.arange(len(sound)), sound)]
        sound = np.concatenate([*parts, np.zeros(24000)])
        sound = 0.7 * sound / np.abs(sound).max() + np.random.default_rng(0).normal(0, 0.01, len(sound))
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((32767 * sound).astype(np.int16).tobytes())
    return path


def sherpa(stage: Stage, program: str, *arguments: object) -> str:
    site = stage.wheels(SHERPA)
    stage.provide(site / "sherpa_onnx/lib" / ("onnxruntime.dll" if stage.windows else "libonnxruntime.so"))
    return stage.run(site / (f"Scripts/{program}.exe" if stage.windows else f"bin/{program}"), *arguments)


def sherpa_vad(stage: Stage) -> Result:
    files = f"--silero-vad-model={others_model('silero-vad/silero_vad.onnx')}", speech(stage.work), "out.wav"
    texts = {
        level: sherpa(stage, "sherpa-onnx-vad", f"--silero-vad-threshold={level}", *files) for level in (0.3, 0.6, 0.99)
    }
    return {f"segments above {level}": re.findall(r"[\d.]+ -- [\d.]+", text) for level, text in texts.items()}


def sherpa_denoiser(stage: Stage) -> Result:
    caches = {"conv_cache_shape": "2,1,16,16,33", "tra_cache_shape": "2,3,1,1,16", "inter_cache_shape": "2,1,33,16"}
    frames = {"sample_rate": 16000, "n_fft": 512, "hop_length": 256, "window_length": 512, "window_type": "hann_sqrt"}
    model = with_metadata(
        others_model("gtcrn/gtcrn.onnx"), stage.work / "gtcrn.onnx", model_type="gtcrn", version=1, **caches, **frames
    )
    files = f"--speech-denoiser-gtcrn-model={model}", f"--input-wav={speech(stage.work)}", "--output-wav=out.wav"
    sherpa(stage, "sherpa-onnx-offline-denoiser", *files)
    return {"audio": read_wav(stage.folder / "out.wav")}


def sherpa_tts(stage: Stage) -> Result:
    kind = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us", "has_espeak": 1}
    model = with_metadata(voice(stage.work), stage.work / "piper.onnx", n_speakers=1, sample_rate=22050, **kind)
    (stage.folder / "tokens").write_text("".join(f"{p} {n}\n" for p, n in phoneme_numbers(stage.work).items()))
    (stage.folder / "lexicon").write_text("".join(f"{word} {' '.join(sounds)}\n" for word, sounds in LEXICON.items()))
    files = f"--vits-model={model}", "--vits-tokens=tokens", "--vits-lexicon=lexicon", "--output-filename=out.wav"
    repeatable = "--vits-noise-scale=0", "--vits-noise-scale-w=0", "--tts-silence-scale=1"
    sherpa(stage, "sherpa-onnx-offline-tts", *files, *repeatable, f"{SENTENCE}. the lazy fox. {SENTENCE} {SENTENCE}.")
    return {"audio": read_wav(stage.folder / "out.wav")}


def page(work: Path) -> Path:
    from PIL import Image, ImageDraw, ImageFont

    picture = Image.new("RGB", (900, 400), "white")
    for row, line in enumerate((SENTENCE, "Invoice 20417", "Total: 1,386.50 EUR", "Thank you for your order")):
        ImageDraw.Draw(picture).text((40, 40 + 85 * row), line, "black", ImageFont.load_default(36))
    picture.save(work / "page.png")
    return work / "page.png"


def rapidocr(picture: str) -> Result:
    from rapidocr import RapidOCR

    found = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1})(picture)
    return {"text": found.txts, "boxes": found.boxes, "scores": np.array(found.scores)}


def faster_whisper(wav: str) -> Result:
    from faster_whisper import vad

    sound = read_wav(wav)
    segments = vad.get_speech_timestamps(sound, vad.VadOptions(min_silence_duration_ms=500))
    return {"segments": segments, "chances": vad.get_vad_model()(sound[: 512 * 800])}


def magika() -> Result:
    from magika import Magika

    files = sorted(
        path for path in [*(ROOT / "docs").iterdir(), *Path(json.__file__).parent.glob("*.py")] if path.is_file()
    )
    found = Magika().identify_paths(files)
    return {"types": [str(one.output.label) for one in found], "scores": np.array([one.score for one in found])}


def piper(model: str) -> Result:
    from piper import PiperVoice, SynthesisConfig

    chunks = PiperVoice.load(model).synthesize(
        f"Good morning! Today, {SENTENCE}.", SynthesisConfig(noise_scale=0, noise_w_scale=0)
    )
    return {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}


def minilm(_work: Path) -> Path:
    from huggingface_hub import hf_hub_download

    names = "onnx/model.onnx", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "config.json"
    return [Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", name)) for name in names][-1].parent


def fastembed(folder: str) -> Result:
    from concurrent.futures import ThreadPoolExecutor

    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model("minilm", PoolingType.MEAN, True, ModelSource(hf="Xenova/all-MiniLM-L6-v2"), 384)
    model = TextEmbedding("minilm", cache_dir=".", specific_model_path=folder, threads=1)
    batches = [[SENTENCE[: 5 * n] * size for n in range(1, 9)] for size in range(1, 9)]
    with ThreadPoolExecutor(2) as pool:  # Both threads run the one session.
        return {"vectors": np.array(list(pool.map(lambda texts: list(model.embed(texts)), batches)))}


Client = Callable[[Stage], Result]
NATIVE: dict[str, Client] = {"sherpa_vad": sherpa_vad, "sherpa_denoiser": sherpa_denoiser, "sherpa_tts": sherpa_tts}
PYTHON: dict[str, Client] = {
    "rapidocr": InPython("rapidocr==3.10.0", rapidocr, page),
    "faster_whisper": InPython("faster-whisper==1.2.1", faster_whisper, speech),
    "magika": InPython("magika==1.0.3", magika),
    "piper": InPython("piper-tts==1.8.0", piper, voice),
    "fastembed": InPython("fastembed==0.9.1", fastembed, minilm),
}
