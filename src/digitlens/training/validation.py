"""Measures a recogniser during training, by greedy decoding of lines from writers that it is not trained on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from digitlens.imageops.preprocessing import LINE_HEIGHT, normalise_line
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.synthesis.lines import LineSample
from digitlens.training.corpus import RealLine
from digitlens.training.real_lines import LineGeometry, frame_line

_WIDTH, _BATCH_SIZE = 256, 64  # One shape, which keeps the convolution library's cache warm.


def frame_real_lines(lines: Sequence[tuple[RealLine, LineGeometry]]) -> list[LineSample]:
    """Return `lines` as samples, without augmentation."""
    samples = []
    for line, geometry in lines:
        image = line.decode_image()
        samples.append(
            LineSample(frame_line(image, geometry, 0, image.shape[1]), line.text, np.empty((0, 4)), (0, 0, 0, 0))
        )
    return samples


def _extract_digits(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


class ValidationSet:
    """The upright lines among `samples` that hold a digit and fit the batch width."""

    def __init__(self, samples: Sequence[LineSample]) -> None:
        samples = [
            sample
            for sample in samples
            if sample.condition == "upright" and sample.pixels.shape[1] <= _WIDTH and _extract_digits(sample.text)
        ]
        self.expected_digits = [_extract_digits(sample.text) for sample in samples]
        batch_count = -(-len(samples) // _BATCH_SIZE)
        self._lines = torch.zeros(batch_count * _BATCH_SIZE, 1, LINE_HEIGHT, _WIDTH)
        for row, sample in zip(self._lines, samples, strict=False):
            row[0, :, : sample.pixels.shape[1]] = torch.from_numpy(normalise_line(sample.pixels))

    @torch.no_grad()
    def measure_accuracy(self, network: nn.Module, device: str) -> float:
        """Return the fraction of lines whose digits are all right. Labels record separators too unreliably to count."""
        paths = torch.cat([network(batch.to(device))[0].argmax(2) for batch in self._lines.split(_BATCH_SIZE)])
        correct_count = 0
        for path, expected in zip(paths.cpu().numpy(), self.expected_digits, strict=False):
            classes = path[(path != 0) & (np.diff(path, prepend=0) != 0)]
            correct_count += _extract_digits("".join(ALPHABET[index - 1] for index in classes)) == expected
        return correct_count / len(self.expected_digits)
