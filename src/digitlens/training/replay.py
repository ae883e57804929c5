"""The file of generated lines that fine-tuning mixes with the user's, against forgetting."""

import io
from pathlib import Path

import cv2
import numpy as np

from digitlens.imageops.preprocessing import LINE_HEIGHT
from digitlens.storage import StrPath, read_model, write_model
from digitlens.synthesis.lines import LineSample

REPLAY_PATH = Path(__file__).parents[1] / "reader" / "weights" / "replay.lines"

# The lines are concatenated, and wrapped into one JPEG image of this width.
_ATLAS_WIDTH = 4096
_JPEG_QUALITY = 55
_BOX_UNITS_PER_PIXEL = 4


def save_replay(samples: list[LineSample], path: StrPath) -> None:
    joined = np.hstack([sample.pixels for sample in samples])
    joined = np.pad(joined, ((0, 0), (0, -joined.shape[1] % _ATLAS_WIDTH)))
    atlas = np.vstack(np.hsplit(joined, joined.shape[1] // _ATLAS_WIDTH))
    boxes = io.BytesIO()
    np.save(boxes, np.rint(np.vstack([[*s.boxes, s.band] for s in samples]) * _BOX_UNITS_PER_PIXEL).astype(np.int16))
    lines = [(sample.text, sample.pixels.shape[1], len(sample.boxes), sample.condition) for sample in samples]
    image = cv2.imencode(".jpg", atlas, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
    payloads = {"lines.jpg": image.tobytes(), "boxes.npy": boxes.getvalue()}
    write_model(path, "replay", {"lines": lines}, payloads, compress=True)


def load_replay(path: StrPath = REPLAY_PATH) -> list[LineSample]:
    file = read_model(path, "replay")
    atlas = cv2.imdecode(np.frombuffer(file.get_payload("lines.jpg"), np.uint8), cv2.IMREAD_GRAYSCALE)
    assert atlas is not None, "the container's checksum has passed"
    joined = np.hstack(np.vsplit(atlas, len(atlas) // LINE_HEIGHT))
    boxes = np.load(io.BytesIO(file.get_payload("boxes.npy"))) / _BOX_UNITS_PER_PIXEL
    samples, left, first_box = [], 0, 0
    for text, width, box_count, condition in file.metadata["lines"]:
        pixels, band = joined[:, left : left + width], tuple(boxes[first_box + box_count])
        samples.append(LineSample(pixels, text, boxes[first_box : first_box + box_count], band, condition))
        left, first_box = left + width, first_box + box_count + 1
    return samples
