"""Time exact k-NN beside FAISS's flat index, on 1,000 queries against 420,000 shifted copies of MNIST's images.

    pip install faiss-cpu
    python benchmarks/unfamiliar_queries.py MNIST PHOTOGRAPHS

PHOTOGRAPHS is a data set such as cifar10. Queries unlike the training images are the worst case of our search, since
its lower bound prunes few rows for them. Times are for prediction alone, on every core.
"""

import argparse
import time

import cv2
import numpy as np
from commands import print_row

from classifiers import Faiss, K
from digitlens import datasets
from digitlens.classifiers import KNNClassifier

QUERY_COUNT = 1000
SHIFTS = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (-1, -1)]


def measure_prediction(model, queries):
    """Return the labels, the wall time and the CPU time of predicting `queries`, after a warm-up."""
    model.predict(queries[:80])
    start, cpu_start = time.perf_counter(), time.process_time()
    labels = model.predict(queries)
    return labels, time.perf_counter() - start, time.process_time() - cpu_start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mnist")
    parser.add_argument("photographs")
    options = parser.parse_args()
    mnist = datasets.load(options.mnist)
    rows = np.concatenate([np.roll(mnist.train.images, shift, (1, 2)).reshape(-1, 784) for shift in SHIFTS])
    labels = np.tile(mnist.train.labels, len(SHIFTS))
    ours, peer = KNNClassifier(K).fit(rows, labels), Faiss("Flat").fit(rows.astype(np.float32), labels)
    photographs = datasets.read(options.photographs).all_samples.images[:QUERY_COUNT]
    query_sets = {
        "photographs, float32": np.float32(
            [cv2.resize(np.atleast_3d(image).mean(axis=2), (28, 28)) for image in photographs]
        ),
        "uniform noise, uint8": np.random.default_rng(0).integers(0, 256, (QUERY_COUNT, 784), np.uint8),
        "MNIST's test images, uint8": mnist.test.images[:QUERY_COUNT],
    }
    print_row("Queries", "digitlens", "FAISS flat", "Ratio", "Ratio of CPU time", "Same labels", heading=True)
    for name, images in query_sets.items():
        queries = images.reshape(len(images), -1)
        actual, seconds, cpu_seconds = measure_prediction(ours, queries)
        expected, peer_seconds, peer_cpu_seconds = measure_prediction(peer, queries.astype(np.float32))
        ratios = (f"{peer_seconds / seconds:.1f}", f"{peer_cpu_seconds / cpu_seconds:.1f}")
        print_row(name, f"{seconds:.2f} s", f"{peer_seconds:.2f} s", *ratios, f"{np.mean(actual == expected):.1%}")
