"""Chats with SmolLM2, or with another model that was tuned on ChatML. /undo takes back a turn, and /new all of them.

    pip install tokenizers onnxruntime-genai torch transformers onnx onnx_ir
    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -p int4 -e cpu -o smollm \
        --extra_options hf_token=false
    python chat.py smollm/model.onnx smollm/tokenizer.json
"""

import argparse
import sys
from collections.abc import Iterator

import numpy as np
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import pith

SYSTEM = "<|im_start|>system\nYou are a helpful assistant."
TURN = "<|im_end|>\n<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


class Decoder:
    """A language model whose cache stays in its session."""

    def __init__(self, model: str, threads: int = 1) -> None:
        self.session = pith.InferenceSession(model, threads)
        self.length = 0
        self.names = {port.name for port in self.session.get_inputs()}
        for port in self.session.get_outputs():  # Some exporters leave a head's size free in the inputs.
            if port.name.startswith("present") and port.shape:
                dtype = "float16" if port.type == "tensor(float16)" else "float32"
                empty = np.zeros((1, int(port.shape[1] or 0), 0, int(port.shape[3] or 0)), dtype)
                self.session.tie(port.name, port.name.replace("present", "past_key_values"), empty)

    def step(self, tokens: list[int]) -> int:
        """Appends the tokens, and gives the likeliest next one."""
        end = self.length + len(tokens)
        feed = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, end), np.int64),
            "position_ids": np.arange(self.length, end, dtype=np.int64)[None],
        }
        (logits,) = self.session.run(["logits"], {name: feed[name] for name in feed.keys() & self.names})
        self.length = end
        return int(logits[0, -1].argmax())

    def answer(self, tokens: list[int], stop: int, most: int) -> Iterator[int]:
        token = self.step(tokens)
        for _ in range(most):
            if token == stop:
                return
            yield token
            token = self.step([token])

    def truncate(self, length: int) -> None:
        self.session.truncate(length)
        self.length = length


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="an .onnx or .pith file")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--most", type=int, default=256, help="tokens in an answer")
    arguments = parser.parse_args()
    tokenizer, decoder = Tokenizer.from_file(arguments.tokenizer), Decoder(arguments.model, arguments.threads)
    decoder.step(tokenizer.encode(SYSTEM).ids)
    first, turns = decoder.length, list[int]()

    print("> ", end="", flush=True)
    for line in map(str.strip, sys.stdin):
        if line == "/new":
            turns.clear()
            decoder.truncate(first)
        elif line == "/undo":
            decoder.truncate(turns.pop() if turns else first)
        elif line:
            turns.append(decoder.length)
            prompt, text = tokenizer.encode(TURN.format(line)).ids, DecodeStream(skip_special_tokens=True)
            for token in decoder.answer(prompt, tokenizer.token_to_id("<|im_end|>"), arguments.most):
                print(text.step(tokenizer, token) or "", end="", flush=True)
            print()
        print("> ", end="", flush=True)


if __name__ == "__main__":
    try:
        main()
    except pith.Error as error:
        sys.exit(f"error: {error}")
