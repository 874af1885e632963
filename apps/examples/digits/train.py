"""Trains the demo's classifier, and writes digits.onnx, labels.txt and digit.png beside this script.

Needs PyTorch, torchvision, scikit-learn and Pillow. The data is "Optical Recognition of Handwritten Digits" by
E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0), in the copy that scikit-learn carries.
"""

from pathlib import Path

import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

SIDE = 32
HELD_OUT = 300
STEPS = 1500
LABELS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def layer(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


def network() -> nn.Module:
    body = [layer(1, 16, 3, 2), layer(16, 32, 3, 2), layer(32, 32, 3, 2, groups=32), layer(32, 48, 1), layer(48, 48, 3)]
    return nn.Sequential(*body, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(48, len(LABELS)), nn.LogSoftmax(1))


def distorted(ink: Tensor) -> Tensor:
    """Moves, slants, thins and recolours the digits, so that other people's pictures work too."""
    count = len(ink)
    zoom = torch.empty(count, 1, 1).uniform_(0.95, 1.6)
    moves = zoom * torch.eye(2, 3) + 0.1 * torch.randn(count, 2, 3)
    ink = functional.grid_sample(ink, functional.affine_grid(moves, ink.shape, False), align_corners=False)
    level, gain, paper, pen = (
        torch.empty(count, 1, 1, 1).uniform_(*span) for span in [(0, 0.6), (1, 6), (0.7, 1), (0, 0.3)]
    )
    pictures = torch.lerp(paper, pen, ((ink - level) * gain / (1 - level)).clamp(0, 1))
    return torch.where(torch.rand(count, 1, 1, 1) < 0.3, 1 - pictures, pictures) + 0.02 * torch.randn_like(ink)


def main() -> None:
    torch.manual_seed(0)
    data = load_digits()
    ink = functional.interpolate(torch.tensor(data.images[:, None] / 16).float(), SIDE, mode="bicubic").clamp(0, 1)
    classes = torch.tensor(data.target)
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=STEPS)
    for _ in range(STEPS):
        batch = torch.randint(len(ink) - HELD_OUT, (96,))
        optimizer.zero_grad()
        functional.nll_loss(model(distorted(ink[batch])), classes[batch]).backward()
        optimizer.step()
        schedule.step()

    pictures, truth = 1 - ink[-HELD_OUT:], classes[-HELD_OUT:]
    print(f"{(model.eval()(pictures).argmax(1) == truth).sum()} of {HELD_OUT} held-out digits are right")
    folder = Path(__file__).parent
    names = {"input_names": ["picture"], "output_names": ["scores"], "dynamic_axes": {"picture": {0: "N"}}}
    torch.onnx.export(model, (pictures[:1],), folder / "digits.onnx", opset_version=17, dynamo=False, **names)
    (folder / "labels.txt").write_text("\n".join(LABELS) + "\n")
    sample = Image.fromarray((255 * pictures[truth == 7][0, 0]).byte().numpy())
    sample.resize((128, 128), Image.Resampling.BICUBIC).save(folder / "digit.png")


if __name__ == "__main__":
    main()
