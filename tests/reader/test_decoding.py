from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest

from digitlens.reader.recognition.ctc import beam_search, prune_emissions


@pytest.mark.parametrize("seed", range(10))
def test_beam_search_matches_exhaustive_path_sum(seed):
    probabilities = np.random.default_rng(seed).dirichlet([0.7] * 3, 6)
    probabilities[3:5] = [1, 0, 0] if seed % 2 else probabilities[3:5]
    exact = defaultdict(float)
    for path in product(range(3), repeat=6):
        text = "".join(" 12"[index] for index, _ in groupby(path) if index)
        exact[text] += probabilities[range(6), path].prod()
    for hypothesis in beam_search(prune_emissions(probabilities, "12"), 0, 6, width=64)[:3]:
        assert hypothesis.probability == pytest.approx(exact[hypothesis.text], abs=0.005)
        assert hypothesis.probability > sorted(exact.values())[-3] - 0.005
