"""From a detector's head to boxes, with OpenPCDet's conventions.

A box is its centre x, y, z, its length, width and height, and its heading in radians, anticlockwise from the x axis.
The maps are [1, channels, y, x]. Only the candidates that pass the score are decoded, and no anchor is ever stored.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pith._library import Error
from pith.spconv._operators import RotatedNonMaxSuppression
from pith.spconv._trace import note_maps


def rotated_nms(boxes: Tensor, scores: Tensor, overlap: float, most: int = 500) -> Tensor:
    """The numbers of the boxes [N, 7 or more] that stay, best first.

    A box goes if, seen from above, its intersection over union with a better one that stays is more than `overlap`.
    """
    flat = torch.cat([boxes[:, 0:2], boxes[:, 3:5], boxes[:, 6:7]], 1)
    limits = torch.tensor([most]), torch.tensor([float(overlap)])
    return RotatedNonMaxSuppression.apply(flat[None].float(), scores[None, None].float(), *limits)[:, 2].to(
        boxes.device
    )


def _rows(head: Tensor, width: int) -> Tensor:
    return head.permute(0, 2, 3, 1).reshape(-1, width)


@dataclass(eq=False)
class _Decoder(torch.nn.Module):
    """Of the candidates whose score reaches `least_score`, the best `candidates` are decoded, and up to `most` stay."""

    point_range: Sequence[float]
    least_score: float
    overlap: float
    candidates: int
    most: int

    def __post_init__(self) -> None:
        super().__init__()

    def _map_size(self, *heads: Tensor | None) -> tuple[int, int]:
        given = [head for head in heads if head is not None]
        sizes = {(int(head.shape[0]), *map(int, head.shape[2:])) for head in given}
        if len(sizes) != 1 or len(size := min(sizes)) != 3 or size[0] != 1:
            raise Error(f"a decoder takes maps [1, channels, y, x] of one size, but their batch, y and x are {sizes}")
        note_maps(given)
        return size[1], size[2]

    def _best(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Their scores and their places."""
        scores = logits.sigmoid()
        places = (scores >= self.least_score).nonzero()[:, 0]
        scores, order = scores[places].sort(descending=True)
        return scores[: self.candidates], places[order[: self.candidates]]

    def _suppressed(self, boxes: Tensor, scores: Tensor, labels: Tensor) -> dict[str, Tensor]:
        kept = rotated_nms(boxes, scores, self.overlap, self.most)
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}


class AnchorDecoder(_Decoder):
    """For the heads of SECOND and PointPillars. Gives "boxes" [N,7], "scores" and "labels", which count from zero.

    anchors: each one's length, width, height and the z of its bottom. A cell has each at all the `headings`.
    centred: anchors stand in the middles of their cells, rather than evenly from one edge of the range to the other.
    """

    def __init__(
        self,
        point_range: Sequence[float],
        anchors: Sequence[Sequence[float]],
        headings: Sequence[float] = (0, 1.57),
        *,
        centred: bool = False,
        direction_offset: float = 0.78539,
        least_score: float = 0.1,
        overlap: float = 0.01,
        candidates: int = 4096,
        most: int = 500,
    ) -> None:
        super().__init__(point_range, least_score, overlap, candidates, most)
        self.centred, self.direction_offset = centred, direction_offset
        self.anchors = [
            [bottom + high / 2, long, wide, high, turn] for long, wide, high, bottom in anchors for turn in headings
        ]

    def forward(self, classes: Tensor, boxes: Tensor, directions: Tensor | None = None) -> dict[str, Tensor]:
        """For each anchor of a cell in turn: the classes' logits, 7 residuals, the directions' logits."""
        height, width = self._map_size(classes, boxes, directions)
        count = len(self.anchors)
        if int(boxes.shape[1]) != 7 * count or int(classes.shape[1]) % count:
            raise Error(f"{int(classes.shape[1])} and {int(boxes.shape[1])} channels do not fit {count} anchors")
        logits = _rows(classes, int(classes.shape[1]) // count)
        scores, places = self._best(logits.amax(1))
        cells, anchors = places // count, boxes.new_tensor(self.anchors)[places % count]
        residuals = _rows(boxes, 7)[places]
        diagonal = (anchors[:, 1] ** 2 + anchors[:, 2] ** 2).sqrt()
        x = self._along(0, cells % width, width) + residuals[:, 0] * diagonal
        y = self._along(1, cells // width, height) + residuals[:, 1] * diagonal
        z = anchors[:, 0] + residuals[:, 2] * anchors[:, 3]
        heading = anchors[:, 4] + residuals[:, 6]
        if directions is not None:
            bins = int(directions.shape[1]) // count
            period, turned = 2 * math.pi / bins, heading - self.direction_offset
            turns = _rows(directions, bins)[places].argmax(1) - (turned / period).floor()
            heading = heading + turns * period
        decoded = torch.cat([torch.stack([x, y, z], 1), residuals[:, 3:6].exp() * anchors[:, 1:4], heading[:, None]], 1)
        return self._suppressed(decoded, scores, logits[places].argmax(1))

    def _along(self, axis: int, cells: Tensor, size: int) -> Tensor:
        low, extent = self.point_range[axis], self.point_range[axis + 3] - self.point_range[axis]
        return (
            low + (cells.float() + 0.5) * (extent / size)
            if self.centred
            else low + cells.float() * (extent / max(size - 1, 1))
        )


class CenterDecoder(_Decoder):
    """For CenterPoint's head. Gives "boxes" [N,7], or [N,9] with velocities, "scores" and "labels"."""

    def __init__(
        self,
        point_range: Sequence[float],
        *,
        least_score: float = 0.1,
        overlap: float = 0.2,
        candidates: int = 500,
        most: int = 83,
    ) -> None:
        super().__init__(point_range, least_score, overlap, candidates, most)

    def forward(
        self, heatmap: Tensor, offset: Tensor, z: Tensor, size: Tensor, rotation: Tensor, velocity: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The classes' logits; x and y within a cell; z; the logarithms of the three sizes; a cosine and a sine."""
        height, width = self._map_size(heatmap, offset, z, size, rotation, velocity)
        classes = int(heatmap.shape[1])
        scores, places = self._best(_rows(heatmap, 1)[:, 0])
        cells = places // classes
        low, high = heatmap.new_tensor(self.point_range[:2]), heatmap.new_tensor(self.point_range[3:5])
        position = torch.stack([cells % width, cells // width], 1).float() + _rows(offset, 2)[cells]
        turn = _rows(rotation, 2)[cells]
        columns = [
            low + position * ((high - low) / heatmap.new_tensor([width, height])),
            _rows(z, 1)[cells],
            _rows(size, 3)[cells].exp(),
            torch.atan2(turn[:, 1:], turn[:, :1]),
            *([] if velocity is None else [_rows(velocity, 2)[cells]]),
        ]
        return self._suppressed(torch.cat(columns, 1), scores, places % classes)
