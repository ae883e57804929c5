import itertools
import zipfile

import cv2
import numpy as np
import pytest
from PIL import Image

import digitlens
from digitlens.reader.recognition.alignment import force_align
from digitlens.synthesis.dice import Dice
from digitlens.training.corpus import read_corpus
from digitlens.training.line_geometry import estimate_geometry
from digitlens.training.real_lines import RealLineSource
from support.rendering import render_text


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("lines"), Dice(0)
    rows = ["file\ttext\tgroup"]
    with zipfile.ZipFile(directory / "ledgers.zip", "w") as archive:
        for index in range(80):
            text = str(rng.randrange(10_000, 100_000))
            pixels = np.asarray(render_text(text, size=28).convert("L"))
            left, top, width, height = cv2.boundingRect(255 - pixels)
            crop = np.pad(pixels[top : top + height, left : left + width], 7, constant_values=255)
            archive.writestr(f"{index}.png", cv2.imencode(".png", crop)[1].tobytes())
            rows.append(f"{index}.png\t{text}\twriter{index % 20}/page")
        archive.writestr("truth.tsv", "\n".join(rows))
    return read_corpus(directory)


def test_read_corpus_holds_out_whole_writers(corpus):
    validation, training = ({line.group for line in corpus if line.is_validation == flag} for flag in (True, False))
    assert 1 <= len(validation) <= 2
    assert not validation & training


def test_real_line_source_labels_match_recombined_images(corpus):
    source, rng = RealLineSource([(line, estimate_geometry(line)) for line in corpus]), Dice(1)
    known_texts = {line.text for line in corpus}
    samples = [source(rng) for _ in range(120)]
    recombined = [sample for sample in samples if sample.text not in known_texts and sample.text.isdecimal()]
    correct = [digitlens.read(Image.fromarray(sample.pixels))[0].text == sample.text for sample in recombined]
    assert len(recombined) > 15
    assert np.mean(correct) > 0.7


@pytest.mark.parametrize("labels", [[1], [1, 2], [2, 2], [1, 2, 1]])
def test_force_align_matches_brute_force(labels):
    probabilities = np.random.default_rng(len(labels)).dirichlet(np.ones(3), 6)

    def collapse_path(path):
        return [label for label, _ in itertools.groupby(path) if label]

    paths = [path for path in itertools.product(range(3), repeat=6) if collapse_path(path) == labels]
    best_path = max(paths, key=lambda path: probabilities[range(6), path].prod())
    runs = [list(run) for label, run in itertools.groupby(range(6), best_path.__getitem__) if label]
    log_probability, steps = force_align(probabilities, labels)
    assert log_probability == pytest.approx(np.log(probabilities[range(6), best_path]).sum())
    assert steps.tolist() == [np.mean(run) for run in runs]
