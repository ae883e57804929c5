"""Fuzz tests: every parser either reads a corrupted copy of a valid file or raises an error that names it.

FUZZ_ROUNDS sets the number of corrupted copies.
"""

import csv
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from digitlens import DigitlensError, datasets, images, storage
from digitlens.forms.definition import load_form
from digitlens.glyphs.extraction import read_transcription
from digitlens.teaching.transcriptions import find_labelled_images

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 4, 4), np.uint8)
FRAGMENTS = [
    *(bytes([byte]) for byte in b"\0\t\n\r\f \"',;|\\/.-=[]{}()*0189x\x7f\x80\xff"),
    *(b"\xff" * 4, b"\0" * 4, b"9" * 30, b"1e999", b"nan", b"-1", b"x0", b"..", b"\\u0000", b"{9999999999}"),
    *(text.encode() for text in ("\ufeff", "\u2028", "\u0301", "\u00b2", "\u0663", "n" * 300)),
]


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([1, 2, 4, 30, len(content)])
        fragment = rng.choice(FRAGMENTS)
        match rng.randrange(5):
            case 0:
                del content[start:end]
            case 1:
                content[start:start] = content[start:end]
            case 2:
                content[start:start] = fragment
            case 3:
                content[start : start + len(fragment)] = fragment
            case 4:
                content = content.replace(content[start : start + 1], fragment)
    return bytes(content)


def make_csv_writer(*lines):
    return lambda path: path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


def make_text_writer(content):
    return lambda path: path.write_text(content)


def write_pages(path):
    first, *others = map(Image.fromarray, PIXELS[:3])
    first.save(path, save_all=True, append_images=others)


def write_idx(path):
    path.write_bytes(b"\0\0\x08\x03" + np.array(PIXELS.shape, ">u4").tobytes() + PIXELS.tobytes())


def read_labels(path):
    Path("a.png").touch()
    return find_labelled_images([path] if path.stem == "truth" else ["a.png", path]).items


def decode_pages(path):
    return list(images.frames(path))


TABLE = [[label % 3, *row] for label, row in enumerate(PIXELS.reshape(6, -1))]
FORM = Path(__file__).parents[2] / "examples/score_form/form.toml"
CASES = {
    "bare.csv": (make_csv_writer(*([label, 0, *row[1:-1], 0] for label, *row in TABLE)), datasets.read),
    "kaggle.csv": (make_csv_writer(["label", *(f"pixel{n}" for n in range(16))], *TABLE), datasets.read),
    "placed.csv": (make_csv_writer(["y", *(f"{r}x{c}" for r in (1, 2) for c in range(1, 9))], *TABLE), datasets.read),
    "images-idx3-ubyte": (write_idx, datasets.read),
    "images.npy": (lambda path: np.save(path, PIXELS), datasets.read),
    "both.npz": (lambda path: np.savez(path, images=PIXELS, labels=list("abcabc")), datasets.read),
    "truth.tsv": (make_text_writer('file\ttext\tsplit\na.png\t"1.5\n2"\tteach\nb/c.png\t3\\f4\ttest\n'), read_labels),
    "grid.csv": (make_text_writer('sep=;\nYear;Rain\n1890;"3,96"\n1891;6,05\n'), read_labels),
    "page.txt": (make_text_writer("3.96 1.42\n\fTotal 12\n"), read_labels),
    "glyphs.txt": (make_text_writer("3141\n59\n"), read_transcription),
    "form.toml": (make_text_writer(FORM.read_text()), load_form),
    "pages.tif": (write_pages, decode_pages),
    "pages.pdf": (write_pages, decode_pages),
    "a.model": (lambda path: storage.write_model(path, "kind", {"a": 1}, {"b": b"c"}), storage.read_model),
}


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("name", CASES)
def test_parser_with_corrupt_file_succeeds_or_names_source(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (write, read), path = CASES[name], Path(name)
    write(path)
    assert read(path)
    valid_content = path.read_bytes()
    for seed in range(ROUNDS):
        path.write_bytes(content := corrupt_bytes(valid_content, random.Random(seed)))
        try:
            read(path)
        except DigitlensError as error:
            assert str(error).startswith(name), content
        except Exception as error:
            error.add_note(f"The file held {content!r}")
            raise


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("kaggle.csv", "label,pixel0\ncat,1\ncat,2\nCat,3\ndog,4\n", "row 4 has 'Cat' in place of 'cat'"),
        ("kaggle.csv", "label,pixel0\na,1\nb,2\n" + "x" * 300 + ",3\n", "row 4 has 'x+' in place of a label"),
        ("form.toml", "filled = " + "9" * 5000, "not valid TOML"),
        ("form.toml", FORM.read_text().replace("{6}", "{9999999999}"), "'competitor': pattern: not a regular"),
        ("form.toml", FORM.read_text().replace("comb = 6", "comb = 6\nComb = 5"), "Comb: no such setting"),
    ],
    ids=range(5),
)
def test_parser_with_invalid_value_names_cause(name, content, cause, tmp_path):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(DigitlensError, match=cause):
        CASES[name][1](path)


def test_load_form_ignores_key_case(tmp_path):
    upper_case = re.sub(r'\b\w+ =|\[\[\w+|"sum"', lambda word: word[0].upper(), FORM.read_text())
    (tmp_path / "form.toml").write_text(upper_case)
    assert "[[CHECKS]]" in upper_case
    assert load_form(tmp_path / "form.toml") == load_form(FORM)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text("'\"=@+-,;|1a. ", min_size=1, max_size=6).map(str.strip).filter(bool))
def test_csv_export_escapes_formulas_reversibly(tmp_path_factory, label):
    path, labels = tmp_path_factory.getbasetemp() / "labels.csv", [label, "b"] * 3
    datasets.export(datasets.Dataset.from_splits("made", datasets.Samples(PIXELS, np.array(labels))), path)
    assert datasets.read(path).all_samples.labels.tolist() == labels
    with path.open(newline="") as file:
        assert not re.match(r"[=@]|[+-].*[^\d.,]", list(csv.reader(file))[1][0])
