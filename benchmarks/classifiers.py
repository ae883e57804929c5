"""Time the classifiers beside their peers, on MNIST's 60,000 training and 10,000 test images.

    pip install faiss-cpu
    python benchmarks/classifiers.py MNIST [--fashion DIRECTORY] [--only knn,single,...]

MNIST is a directory with the four IDX files, or the name "mnist". Each time is fit plus predict on every core, after a
small warm-up run. Ours is the median of three runs where that is quick; a peer runs once. Memory needs Linux.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import faiss
import numpy as np
from commands import print_row
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from digitlens import datasets, recipes
from digitlens.classifiers import KNNClassifier, KNNClassifierCV
from digitlens.datasets import Dataset, Samples

K = 3


class Faiss:
    """A FAISS index as a k-NN classifier."""

    def __init__(self, description):
        self.description = description

    def fit(self, rows, labels):
        self.index, self.labels = faiss.index_factory(rows.shape[1], self.description), labels
        self.index.train(rows)
        self.index.add(rows)
        return self

    def predict(self, rows):
        self.indices = self.index.search(rows, K)[1]
        return np.eye(self.labels.max() + 1)[self.labels[self.indices]].sum(axis=1).argmax(axis=1)


def measure_time(work, repeats=1):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def flatten_dataset(data, dtype=np.float32):
    train, test = (
        Samples(part.images.reshape(len(part), -1).astype(dtype), part.labels) for part in (data.train, data.test)
    )
    return Dataset(data.name, train, test)


def benchmark_model(name, model, data, baseline_seconds=None, repeats=1):
    """Time `model` on `data`, print a row with the ratio to `baseline_seconds`, if given, and return the seconds."""
    model.fit(data.train.images[:1000], data.train.labels[:1000]).predict(data.test.images[:20])
    seconds, predictions = measure_time(
        lambda: model.fit(data.train.images, data.train.labels).predict(data.test.images), repeats
    )
    errors = f"{np.sum(predictions != data.test.labels)} errors"
    print_row(name, f"{seconds:.2f} s", f"{seconds / baseline_seconds:.1f}x" if baseline_seconds else "", errors)
    return seconds


def benchmark_knn(data):
    floats = flatten_dataset(data)
    benchmark_model("1-NN, uint8", KNNClassifier(1), data)
    uint8_seconds = benchmark_model("KNNClassifier, uint8", exact := KNNClassifier(K), data, repeats=3)
    baseline_seconds = max(
        uint8_seconds, benchmark_model("KNNClassifier, float32", KNNClassifier(K), floats, repeats=3)
    )
    benchmark_model("FAISS flat", Faiss("Flat"), floats, baseline_seconds)
    benchmark_model("FAISS Panorama", Faiss("PCA784,FlatL2Panorama16"), floats, baseline_seconds)
    benchmark_model("scikit-learn", KNeighborsClassifier(K), floats, baseline_seconds)
    benchmark_model("FAISS HNSW32 (approximate)", graph := Faiss("HNSW32"), floats, baseline_seconds)
    truth = exact.kneighbors(data.test.images, return_distance=False)
    print_row("its recall", "", "", f"{np.mean((graph.indices[:, :, None] == truth[:, None]).any(axis=2)):.2%}")
    tree = KNeighborsClassifier(K, algorithm="kd_tree", n_jobs=-1)
    build_seconds, _ = measure_time(lambda: tree.fit(floats.train.images, floats.train.labels))
    seconds = build_seconds + 100 * measure_time(lambda: tree.predict(floats.test.images[::100]))[0]
    print_row(
        "scikit-learn KD-tree", f"{seconds:.0f} s", f"{seconds / baseline_seconds:.0f}x", "scaled up from 100 queries"
    )


def benchmark_single(data):
    floats, times = flatten_dataset(data), []
    for name, model in (("KNNClassifier", KNNClassifier(K)), ("FAISS flat", Faiss("Flat"))):
        model.fit(floats.train.images, floats.train.labels)
        latencies = [
            measure_time(lambda row=row, model=model: model.predict(row[None]))[0] for row in floats.test.images[:200]
        ]
        times.append(np.median(latencies))
        print_row(f"One query, {name}", f"{1000 * times[-1]:.2f} ms", f"{times[-1] / times[0]:.1f}x", "median of 200")


def benchmark_fashion(data):
    floats = flatten_dataset(data)
    benchmark_model("Fashion-MNIST, KNNClassifier, uint8", KNNClassifier(K), data, repeats=3)
    baseline_seconds = benchmark_model("Fashion-MNIST, KNNClassifier, float32", KNNClassifier(K), floats, repeats=3)
    benchmark_model("Fashion-MNIST, FAISS flat", Faiss("Flat"), floats, baseline_seconds)


def benchmark_noise(data):
    rng = np.random.default_rng(0)
    parts = (Samples(rng.random((len(part), 784), np.float32), part.labels) for part in (data.train, data.test))
    uniform = Dataset("noise", *parts)
    baseline_seconds = benchmark_model("Uniform noise, KNNClassifier", KNNClassifier(K), uniform)
    benchmark_model("Uniform noise, scikit-learn", KNeighborsClassifier(K), uniform, baseline_seconds)


def benchmark_choose_k(data):
    train = flatten_dataset(data).train
    KNNClassifierCV().fit(train.images[:1000], train.labels[:1000])
    baseline_seconds, model = measure_time(lambda: KNNClassifierCV(15, cv=5).fit(train.images, train.labels))
    print_row("k from 1 to 15, five folds", f"{baseline_seconds:.2f} s", "", f"k = {model.n_neighbors_}")
    fold = [next(StratifiedKFold(5).split(train.images, train.labels))]
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [8]}, cv=fold, refit=False)
    seconds = 75 * measure_time(lambda: search.fit(train.images, train.labels))[0]
    print_row(
        "GridSearchCV", f"{seconds:.0f} s", f"{seconds / baseline_seconds:.0f}x", "scaled up from 1 of its 75 fits"
    )


def benchmark_deform(data):
    benchmark_model("knn-deform", recipes.make("knn-deform"), data)


def benchmark_svm(data):
    benchmark_model("svm-knn", recipes.make("svm-knn"), data, repeats=3)


def benchmark_svc(data):
    benchmark_model("SVC(), which uses one core", SVC(), flatten_dataset(data))


_SUBPROCESS_SCRIPT = """
import re, sys, time, numpy as np
from digitlens import datasets
from digitlens.classifiers import KNNClassifier
def peak(): return int(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1]) / 1024
{prepare}
before, start = peak(), time.perf_counter()
{work}
print(time.perf_counter() - start, peak() - before)
"""


def measure_in_subprocess(name, prepare, work):
    """Print time and peak memory in a fresh process, beyond imports and inputs. Loading compiled code counts."""
    script = _SUBPROCESS_SCRIPT.format(prepare=prepare, work=work)
    seconds, megabytes = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    print_row(name, f"{seconds:.2f} s", "", f"{megabytes:.0f} MB")


def benchmark_memory(data):
    shifts = [(dy, dx) for dy in (0, -1, 1) for dx in (0, -1, 1)] + [(0, 2)]
    stacks = {
        "60,000 rows, uint8": (data.train.images, data.test.images),
        "60,000 rows, float32": (data.train.images.astype(np.float32), data.test.images.astype(np.float32)),
        "600,000 rows (shifted copies), uint8": (
            np.concatenate([np.roll(data.train.images, shift, (1, 2)) for shift in shifts]),
            data.test.images,
        ),
    }
    with TemporaryDirectory() as directory:
        path = Path(directory, "arrays.npy")
        for name, (train, test) in stacks.items():
            with path.open("wb") as file:
                for array in (train, np.resize(data.train.labels, len(train)), test):
                    np.save(file, array)
            prepare = f"file = open({str(path)!r}, 'rb'); train, labels, test = (np.load(file) for _ in range(3))"
            measure_in_subprocess(
                f"Fresh process, {name}", prepare, f"KNNClassifier({K}).fit(train, labels).predict(test)"
            )
        (table,) = datasets.export(Dataset.from_splits("kaggle", data.train[:42_000]), Path(directory, "train.csv"))
        measure_in_subprocess("Reading a CSV of 42,000 rows", "", f"datasets.read({str(table)!r})")


PARTS = {
    part.__name__.removeprefix("benchmark_"): part
    for part in (
        benchmark_knn,
        benchmark_single,
        benchmark_fashion,
        benchmark_noise,
        benchmark_choose_k,
        benchmark_deform,
        benchmark_memory,
        benchmark_svm,
        benchmark_svc,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mnist")
    parser.add_argument("--fashion", help="Fashion-MNIST's directory, or its name; without it that part is left out")
    parser.add_argument("--only", default=",".join(PARTS), help="default: %(default)s")
    options = parser.parse_args()
    mnist = datasets.load(options.mnist)
    print_row("", "Time", "Times ours", "", heading=True)
    for part in options.only.split(","):
        if part != "fashion":
            PARTS[part](mnist)
        elif options.fashion:
            benchmark_fashion(datasets.load(options.fashion))
