"""Writes down the speech in a WAV file with Whisper, thirty seconds at a time. The first run downloads the model.

pip install tokenizers huggingface_hub
python transcribe.py speech.wav
"""

import argparse
import sys
import wave
from functools import partial
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import pith

Array = np.ndarray[Any, np.dtype[Any]]

# What Whisper was trained on, in samples where that applies.
RATE, WINDOW, HOP, BANDS, CHUNK = 16000, 400, 160, 80, 30 * 16000
MOST_TOKENS = 224


def read_sound(path: str) -> Array:
    """As one channel at RATE."""
    with wave.open(path) as file:
        if file.getsampwidth() != 2:
            raise wave.Error("its samples do not have 16 bits")
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())
        count = len(frames) * RATE // file.getframerate()
    sound = frames.mean(axis=1) / 32768
    return sound[:count] if count in (0, len(sound)) else np.fft.irfft(np.fft.rfft(sound), count) * count / len(sound)


def mel_filters() -> Array:
    """Slaney's: triangles of equal area, spaced evenly up to 1 kHz (15 mels) and logarithmically above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    bins = np.fft.rfftfreq(WINDOW, 1 / RATE)
    return np.array([np.interp(bins, edges[i : i + 3], [0, 2 / (edges[i + 2] - edges[i]), 0]) for i in range(BANDS)])


def features(sound: Array) -> Array:
    padded = np.pad(np.pad(sound, (0, CHUNK - len(sound))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:CHUNK:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters() @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4)[None].astype(np.float32)


class Whisper:
    def __init__(self, repository: str, threads: int) -> None:
        fetch = partial(hf_hub_download, repository)
        self.tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
        self.encoder = pith.InferenceSession(fetch("onnx/encoder_model.onnx"), threads)
        self.decoder = pith.InferenceSession(fetch("onnx/decoder_model_merged.onnx"), threads)
        self.heard: dict[str, str] = {}  # The keys and values of the sound, from output to input.
        for port in self.decoder.get_inputs():
            if port.name.startswith("past_key_values") and port.shape:
                present = port.name.replace("past_key_values", "present")
                empty = np.zeros((1, port.shape[1], 0, port.shape[3]), np.float32)  # type: ignore[arg-type]
                if ".decoder." in port.name:
                    self.decoder.tie(present, port.name, empty)
                else:
                    self.decoder.set_input(port.name, empty)
                    self.heard[present] = port.name

    def transcribe(self, sound: Array, language: str) -> str:
        names = "startoftranscript", language, "transcribe", "notimestamps", "endoftext"
        *prompt, stop = (self.tokenizer.token_to_id(f"<|{name}|>") for name in names)
        if None in prompt:
            sys.exit(f'error: the model has no language "{language}"')
        (states,) = self.encoder.run(["last_hidden_state"], {"input_features": features(sound)})
        self.decoder.reset()
        self.decoder.set_input("encoder_hidden_states", states)
        logits, *heard = self.decoder.run(["logits", *self.heard], {"input_ids": [prompt], "use_cache_branch": [False]})
        for name, value in zip(self.heard.values(), heard, strict=True):
            self.decoder.set_input(name, value)

        tokens: list[int] = []
        # The tokens after `stop` are languages, tasks and times.
        while (token := int(logits[0, -1, : stop + 1].argmax())) != stop and len(tokens) < MOST_TOKENS:
            tokens.append(token)
            (logits,) = self.decoder.run(["logits"], {"input_ids": [[token]], "use_cache_branch": [True]})
        return self.tokenizer.decode(tokens).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sound", help="a WAV file with 16-bit samples")
    parser.add_argument("--model", default="Xenova/whisper-tiny", help="a multilingual one, with 80 mel bands")
    parser.add_argument("--language", default="en")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    try:
        sound = read_sound(arguments.sound)
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"error: cannot read {arguments.sound}: {error}")
    whisper = Whisper(arguments.model, arguments.threads)
    for start in range(0, len(sound), CHUNK):
        print(whisper.transcribe(sound[start : start + CHUNK], arguments.language), flush=True)


if __name__ == "__main__":
    main()
