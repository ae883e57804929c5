import gzip
import hashlib
import io
import re
import struct
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from sklearn.model_selection import train_test_split

from digitlens import datasets
from digitlens.datasets import Dataset, Samples, catalogue
from digitlens.errors import InputError, UsageError

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 4, 4), np.uint8)
IMAGES[:, 0, 0] = IMAGES[:, -1, -1] = 0
LABELS = np.arange(12) % 3
HEADER = ["label", *(f"pixel{i}" for i in range(16))]
ROWS = [[str(label), *map(str, image.ravel())] for label, image in zip(LABELS, IMAGES, strict=True)]


def format_csv(rows, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in rows)


def encode_idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def assert_samples_equal(samples, images=IMAGES, labels=LABELS):
    np.testing.assert_array_equal(samples.images, images)
    np.testing.assert_array_equal(samples.labels, labels)


CSV_VARIANTS = {
    "kaggle": format_csv([HEADER, *ROWS]),
    "no header": format_csv(ROWS),
    "label last, no header": format_csv([*row[1:], row[0]] for row in ROWS),
    "label last": format_csv([*row[1:], row[0]] for row in [HEADER, *ROWS]),
    "columns sorted by name": format_csv([row[i] for i in np.argsort(HEADER)] for row in [HEADER, *ROWS]),
    "semicolons and CRLF": format_csv([HEADER, *ROWS], ";", "\r\n"),
    "tabs": format_csv([HEADER, *ROWS], "\t"),
    "spaces": format_csv(ROWS, " "),
    "padded": format_csv([HEADER, *ROWS], ", "),
    "byte order mark and capitals": "\ufeff" + format_csv([HEADER, *ROWS]).upper(),
    "title and empty rows": "Digits, 2024\n\n" + format_csv([HEADER, *ROWS[:5], [""] * 17, [], *ROWS[5:], []]),
    "code fence": f"```csv\n{format_csv([HEADER, *ROWS])}```\n",
    "declared delimiter": "sep=;\n" + format_csv([HEADER, *ROWS], ";"),
    "quoted": format_csv([f'"{cell}"' for cell in row] for row in [HEADER, *ROWS]),
    "trailing separator": format_csv([*row, ""] for row in [HEADER, *ROWS]),
    "pandas index": format_csv([["", *HEADER], *([str(i), *row] for i, row in enumerate(ROWS))]),
    "pandas numbered columns": format_csv([list(map(str, range(17))), *ROWS]),
    "decimal points": format_csv([HEADER, *([f"{cell}.0" for cell in row] for row in ROWS)]),
    "decimal commas": format_csv([HEADER, *([row[0], *(f"{cell},00" for cell in row[1:])] for row in ROWS)], ";"),
    "numpy.savetxt": format_csv([f"{int(cell):.18e}" for cell in row] for row in ROWS),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_csv_format_variants_give_same_samples(tmp_path, variant):
    (path := tmp_path / "DIGITS.CSV").write_bytes(CSV_VARIANTS[variant].encode())
    samples = datasets.read(path).train
    assert_samples_equal(samples)
    assert (samples.images.dtype, samples.labels.dtype) == (np.uint8, np.int64)


@pytest.mark.parametrize("header", [[], [HEADER]])
def test_load_unlabelled_images_are_test_split(tmp_path, header):
    (path := tmp_path / "test.csv.gz").write_bytes(gzip.compress(format_csv(row[1:] for row in header + ROWS).encode()))
    data = datasets.load(path)
    assert_samples_equal(data.test, labels=None)
    assert len(data.train) == 0


@pytest.mark.parametrize(
    ("modify_row", "message"),
    [
        (lambda row: row[:-1], "row 8 has 16 values where 17"),
        (lambda row: [*row, "4"], "row 8 has 18 values where 17"),
        (lambda row: [*row[:3], "x", *row[4:]], "row 8, column 4 holds 'x'"),
        (lambda row: [*row[:3], "nan", *row[4:]], "row 8, column 4 holds 'nan'"),
        (lambda row: [*row[:3], "", *row[4:]], "row 8, column 4 is empty"),
        (lambda row: ["", *row[1:]], "row 8 has no label"),
        (lambda row: ["NaN", *row[1:]], "row 8 has 'NaN' in place of a label"),
        (lambda row: ["Mean", *row[1:]], "row 8 has 'Mean' in place of a label"),
    ],
)
def test_read_csv_invalid_row_reports_line_number(tmp_path, modify_row, message):
    (path := tmp_path / "a.csv").write_text(format_csv([HEADER, [], *ROWS[:5], modify_row(ROWS[5]), *ROWS[6:]]))
    with pytest.raises(InputError, match=message):
        datasets.read(path)


def test_read_csv_values_beyond_uint8_do_not_wrap(tmp_path):
    (path := tmp_path / "a.csv").write_text("label,p0,p1,p2,p3\n1,0,300,-1,0.5\n")
    assert datasets.read(path).train.images.tolist() == [[[0, 300], [-1, 0.5]]]


def test_read_csv_ambiguous_layout_requires_option(tmp_path):
    (path := tmp_path / "a.csv").write_text(format_csv([*row[:-1], row[0]] for row in ROWS))
    with pytest.raises(InputError, match="--label-column"):
        datasets.read(path)
    np.testing.assert_array_equal(datasets.read(path, label_column="last").train.labels, LABELS)
    path.write_text(format_csv(row[:7] for row in ROWS))
    with pytest.raises(InputError, match="--size"):
        datasets.read(path)
    assert_samples_equal(datasets.read(path, size=(2, 3), label_column="first").train, IMAGES.reshape(12, 8, 2)[:, :3])


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_read_idx_by_directory_or_either_file(tmp_path, compress):
    for split, rows in (("train", slice(9)), ("t10k", slice(9, None))):
        (tmp_path / f"{split}-images-idx3-ubyte.gz").write_bytes(compress(encode_idx(IMAGES[rows])))
        (tmp_path / f"{split}-labels.idx1-ubyte").write_bytes(compress(encode_idx(LABELS[rows])))
    data = datasets.load(tmp_path)
    assert_samples_equal(data.all_samples)
    assert (len(data.test), data.notes) == (3, ())
    for name in ("t10k-images-idx3-ubyte.gz", "t10k-labels.idx1-ubyte"):
        assert_samples_equal(datasets.read(tmp_path / name).train, IMAGES[9:], LABELS[9:])


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": IMAGES, "labels": LABELS, "writers": LABELS},
        {"x_train": IMAGES[:9], "y_train": LABELS[:9], "x_test": IMAGES[9:], "y_test": LABELS[9:]},
        {"X": IMAGES.reshape(12, 16).astype(int), "y": LABELS[:, None].astype(float)},
        {"data": IMAGES[..., None], "target": np.eye(3)[LABELS]},
        {"images": np.asfortranarray(IMAGES).astype(">i4"), "labels": LABELS.astype("S")},
    ],
)
def test_read_numpy_conventional_names_and_layouts(tmp_path, arrays):
    np.savez(tmp_path / "all.npz", **arrays)
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    assert_samples_equal(datasets.read(tmp_path / "all.npz").all_samples)
    assert_samples_equal(datasets.read(tmp_path).all_samples)


def encode_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("images.idx", encode_idx(IMAGES)[:-5], "cut short"),
        ("images.idx", encode_idx(IMAGES)[:9], "cut short"),
        ("images.idx.gz", gzip.compress(encode_idx(IMAGES))[:-20], "cut short"),
        ("images.idx", struct.pack(">4I", 2051, 2**31, 28, 28), "over the limit"),
        ("images.npy", encode_npy(IMAGES)[:-5], "cut short"),
        ("images.npy", encode_npy(np.array([{}, {}])), "pickled"),
        ("images.npy", encode_npy(np.full((2, 4, 4), np.nan)), "image 1 holds NaN"),
        ("images.npy", encode_npy(np.arange(5)), "not a stack of images"),
        ("images.npy", encode_npy(IMAGES[:0]), "no images"),
        ("a.npz", b"PK\3\4 and no more", "damaged"),
        ("a.csv", b"", "empty"),
        ("a.csv", format_csv([HEADER]).encode(), "no rows"),
        ("a.csv", format_csv(ROWS).encode("utf-16"), "UTF-8"),
        ("a.xlsx", b"PK\3\4", "not a data set"),
    ],
)
def test_read_invalid_file_reports_its_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        datasets.read(tmp_path / name)


def test_read_class_directories_with_mixed_images_are_resized(tmp_path):
    for name, image in {
        "train/a.PNG": Image.new("L", (8, 6), 10),
        "train/b.png": Image.new("RGBA", (8, 6), (20, 20, 20, 255)),
        "car/c.bmp": Image.new("L", (16, 16), 30),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        image.save(tmp_path / name)
    (tmp_path / "car" / "Thumbs.db").write_text("not a picture")
    data = datasets.read(tmp_path)
    assert_samples_equal(data.train, np.tile([[[30]], [[10]], [[20]]], (1, 6, 8)), ["car", "train", "train"])
    assert "scaled to 8 x 6" in data.notes[0]


@pytest.mark.parametrize("format", datasets.FORMATS)
@pytest.mark.parametrize("shape", [(5, 5), (7, 6), (4, 5, 3)])
def test_export_every_format_round_trips(tmp_path, format, shape):
    images = np.random.default_rng(0).integers(0, 256, (8, *shape), np.uint8)
    labels = np.array([0, 1, 2, 300] * 2 if format == "idx" else ["..", "=1+1", 'a,"b', "é/7"] * 2)
    path = tmp_path / ("out.npz" if format == "npz" else "out")
    datasets.export(
        Dataset.from_splits("generated", Samples(images[:4], labels[:4]), Samples(images[4:], labels[4:])), path, format
    )
    data = datasets.load(path)
    for split, rows in ((data.train, slice(4)), (data.test, slice(4, None))):
        assert_samples_equal(split[np.argsort(split.labels)], images[rows], labels[rows])


def test_export_csv_scales_pixels_and_escapes_formulas(tmp_path):
    datasets.export(
        Dataset.from_splits("generated", Samples(IMAGES[:2], np.array(["=A1", "-1"]))), tmp_path / "a.csv", scale=True
    )
    assert [line.split(",")[0] for line in (tmp_path / "a.csv").read_text().splitlines()] == ["label", "'=A1", "-1"]
    np.testing.assert_allclose(datasets.read(tmp_path / "a.csv").train.images, IMAGES[:2] / 255, rtol=1e-6)


def test_load_default_split_matches_scikit_learn(digits):
    whole = datasets.read("digits").train
    _, test = train_test_split(whole.images, test_size=0.3, stratify=whole.labels, random_state=0)
    np.testing.assert_array_equal(digits.test.images, test)
    assert "540 of 1,797" in digits.notes[0]
    assert not np.array_equal(datasets.load("digits", seed=1).test.labels, digits.test.labels)
    assert_samples_equal(
        datasets.load("digits", test_size=100, split="ordered").test, whole.images[-100:], whole.labels[-100:]
    )


def test_hold_out_singleton_class_stays_in_training():
    data = Dataset.from_splits("generated", Samples(IMAGES, np.array([0] * 6 + [1] * 5 + [2])))
    for test_size in (1, 4, 9):
        assert set(datasets.split_dataset(data, test_size).train.labels) == {0, 1, 2}
    with pytest.raises(UsageError, match="test size"):
        datasets.split_dataset(data, 1.5)
    with pytest.raises(InputError, match="none to train on"):
        datasets.split_dataset(data, 12)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serve a fake MNIST on loopback. Yield the served directory, the requested paths and the base URL."""
    (directory := tmp_path / "served" / "mnist").mkdir(parents=True)
    contents = dict(
        zip(
            catalogue.REMOTES["mnist"].checksums, map(encode_idx, (IMAGES, LABELS, IMAGES[:3], LABELS[:3])), strict=True
        )
    )
    for name, content in contents.items():
        (directory / name).write_bytes(gzip.compress(content))
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    requested_paths = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requested_paths.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(
            catalogue.REMOTES, "mnist", catalogue.Remote((f"{address}/gone/", f"{address}/mnist/"), checksums)
        )
        monkeypatch.setenv("DIGITLENS_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("DIGITLENS_MIRROR", raising=False)
        yield directory, requested_paths, address
        server.shutdown()


def test_load_failing_mirror_falls_back_and_caches(mirror):
    _, requested_paths, _ = mirror
    assert_samples_equal(datasets.load("mnist").train)
    assert len(requested_paths) == 8
    assert_samples_equal(datasets.load("MNIST").test, IMAGES[:3], LABELS[:3])
    assert len(requested_paths) == 8


def test_load_wrong_checksum_is_not_cached(mirror, tmp_path):
    (mirror[0] / "train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(encode_idx(LABELS[::-1])))
    with pytest.raises(InputError, match="wrong checksum"):
        datasets.load("mnist")
    assert [path.name for path in (tmp_path / "cache" / "mnist").iterdir()] == ["train-images-idx3-ubyte.gz"]


def test_load_without_server_reports_files_and_cache_directory(mirror, tmp_path, monkeypatch):
    directory, _, address = mirror
    monkeypatch.setenv("DIGITLENS_MIRROR", f"{address}/gone")
    with pytest.raises(InputError) as caught:
        datasets.load("mnist")
    cache = tmp_path / "cache" / "mnist"
    assert all(split in str(caught.value) for split in (str(cache), *(path.name for path in directory.iterdir())))
    cache.mkdir(parents=True)
    for path in directory.iterdir():
        (cache / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    assert_samples_equal(datasets.load("mnist").train)


def test_load_cifar_records_become_colour_images(mirror, monkeypatch):
    directory, _, address = mirror
    planes = np.random.default_rng(0).integers(0, 256, (3, 3, 32, 32), np.uint8)
    with tarfile.open(path := directory / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for label, name in enumerate(["data_batch_2", "test_batch", "data_batch_1"]):
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = 3073
            archive.addfile(member, io.BytesIO(bytes([label]) + planes[label].tobytes()))
    checksums = {path.name: hashlib.sha256(path.read_bytes()).hexdigest()}
    monkeypatch.setitem(catalogue.REMOTES, "cifar10", catalogue.Remote((f"{address}/mnist/",), checksums))
    assert_samples_equal(datasets.load("cifar10").all_samples, planes[[2, 0, 1]].transpose(0, 2, 3, 1), [2, 0, 1])


@pytest.mark.parametrize("labels", [["a", "b"], ["1,5", "2.5"]])
def test_read_csv_non_uint8_pixels_keep_their_values(tmp_path, labels):
    (path := tmp_path / "a.csv").write_text(f"label;pixel0\n{labels[0]};0,5\n{labels[1]};300\n")
    assert_samples_equal(datasets.read(path).train, [[[0.5]], [[300]]], labels)


MANY_ROWS = ROWS * 6
FILE_NAMES = [f"scans/{index}.png" for index in range(len(MANY_ROWS))]
ROW_INDICES = [str(index) for index in range(len(MANY_ROWS))]


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(
    ("name", "identifiers"),
    [
        ("filename", [f"scan{index}" for index in ROW_INDICES]),
        ("source", FILE_NAMES),
        ("no.", ROW_INDICES),
        (None, FILE_NAMES),
        (None, ROW_INDICES),
    ],
)
def test_read_csv_identifier_column_is_ignored(tmp_path, name, identifiers, has_labels):
    first_column = 0 if has_labels else 1
    header = [[name, *HEADER[first_column:]]] if name else []
    rows = [[identifier, *row[first_column:]] for identifier, row in zip(identifiers, MANY_ROWS, strict=True)]
    (path := tmp_path / "a.csv").write_text(format_csv(header + rows))
    assert_samples_equal(
        datasets.read(path).train, np.tile(IMAGES, (6, 1, 1)), np.tile(LABELS, 6) if has_labels else None
    )


@pytest.mark.parametrize("identifiers", [range(12), range(1, 6), [7 * index % 31 for index in range(12)]])
def test_read_csv_possible_index_column_requires_label_column(tmp_path, identifiers):
    (path := tmp_path / "a.csv").write_text(
        format_csv([str(i), *row[1:]] for i, row in zip(identifiers, ROWS, strict=False))
    )
    with pytest.raises(InputError, match="column 1 has a different value in each row"):
        datasets.read(path)
    assert datasets.read(path, label_column="first").train.labels.tolist() == list(identifiers)


@pytest.mark.parametrize("labels", [("0", "00"), ("07", "7"), ("+1", "1")])
def test_read_two_spellings_of_one_integer_label_raises(tmp_path, labels):
    for split, label in zip(("train", "test"), labels, strict=True):
        (tmp_path / f"{split}.csv").write_text(f"label,pixel0\n{label},5\n")
    (tmp_path / "all.csv").write_text(f"label,pixel0\n{labels[0]},5\n{labels[1]},6\n")
    for source in (tmp_path, tmp_path / "all.csv"):
        with pytest.raises(InputError, match=re.escape(f"{labels[0]!r} and {labels[1]!r} are the same number")):
            datasets.read(source)


def test_read_consistently_zero_padded_labels_stay_text(tmp_path):
    (path := tmp_path / "a.csv").write_text("label,pixel0\n00,5\n01,6\n10,7\n")
    assert datasets.read(path).train.labels.tolist() == ["00", "01", "10"]
