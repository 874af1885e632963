"""The examples that read and search text, on the models and with the commands that the manual gives."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import ROOT, reference
from PIL import Image, ImageDraw, ImageFont

pytestmark = pytest.mark.long

BUILD = ROOT / "build" / "default"


def follow(page, first_word, last_word, folder):
    """Runs the page's lines from one that starts so to the next that starts so. Gives what the last printed."""
    text = (ROOT / "docs" / page).read_text()
    *steps, last = re.search(rf"^{first_word} .*?^{last_word} [^\n]*", text, re.S | re.M)[0].splitlines()
    places = [BUILD / "bin", next(BUILD.rglob(last_word)).parent, Path(sys.executable).parent, os.environ["PATH"]]
    options = {"shell": True, "cwd": folder, "env": os.environ | {"PATH": os.pathsep.join(map(str, places))}}
    subprocess.run(" && ".join(steps), check=True, **options)
    return subprocess.run(f"/usr/bin/time -f%M {last}", check=True, capture_output=True, text=True, **options)


def test_reading_a_large_photo(tmp_path):
    lines = {(300, 400, 0): "Platform 12 closes at 18:45", (500, 1200, 8): "Fresh bread daily", (900, 2300, -5): "EXIT"}
    photo = Image.new("RGB", (4032, 3024), (225, 220, 205))
    for (x, y, degrees), words in lines.items():
        ink = Image.new("L", photo.size)
        ImageDraw.Draw(ink).text((x, y), words, 255, ImageFont.load_default(150))
        photo.paste((30, 30, 60), mask=ink.rotate(degrees, Image.Resampling.BILINEAR, center=(x, y)))
    photo.save(tmp_path / "photo.jpg")
    result = follow("pictures.md", "pip download", "read_text", tmp_path)
    found = re.findall(r"\((\d+), (\d+)\) (.*)", result.stdout)
    assert [words.strip() for _, _, words in found] == list(lines.values())
    assert np.abs(np.int64([place[:2] for place in found]) - [place[:2] for place in lines]).max() < 80
    assert int(result.stderr) * 1024 < 300e6


def test_searching_sentences(tmp_path):
    tokenizers = pytest.importorskip("tokenizers")
    sentences = ["The train leaves at noon.", "My dog's supper is unsalted chicken!", "Stocks fell", "Cats like fish"]
    (tmp_path / "sentences.txt").write_bytes("\r\n".join(sentences).encode())
    found = follow("language-models.md", "hf download", "search", tmp_path).stdout.splitlines()
    tokenizer = tokenizers.BertWordPieceTokenizer(str(tmp_path / "vocab.txt"))
    runtime = reference(onnx.load(tmp_path / "onnx" / "model.onnx"))

    def meaning(sentence):
        ids = np.int64([tokenizer.encode(sentence).ids])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = runtime.run(None, feed)[0][0].mean(0)
        return mean / np.linalg.norm(mean)

    best = sorted(((meaning("What do pets eat?") @ meaning(one), one) for one in sentences), reverse=True)[:3]
    assert [line.split(" ", 1)[1] for line in found] == [sentence for _, sentence in best]
    np.testing.assert_allclose([float(line.split()[0]) for line in found], [score for score, _ in best], atol=1e-3)
