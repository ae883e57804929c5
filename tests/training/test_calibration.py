import numpy as np
import pytest

import digitlens
from digitlens.reader.recognition.recogniser import FIRST_RECOGNISER_PATH
from digitlens.training.calibration import calibrate_model
from support.rendering import render_text


def test_calibrate_model_confidence_follows_accuracy_outside_the_test_split(tmp_path):
    rng, rows = np.random.default_rng(0), ["file\ttext\tsplit"]
    for index in range(60):
        text = str(rng.integers(1000, 10_000))
        render_text(text).save(tmp_path / f"{index}.png")
        split = "test" if index >= 40 else "teach"
        rows.append(f"{index}.png\t{text if index % 4 and split == 'teach' else '0'}\t{split}")
    (tmp_path / "truth.tsv").write_text("\n".join(rows))
    calibrate_model(FIRST_RECOGNISER_PATH, [tmp_path], tmp_path / "calibrated.model")
    reader = digitlens.Reader(tmp_path / "calibrated.model")
    confidences = [reader.read(tmp_path / f"{index}.png")[0].numbers[0].confidence for index in range(40)]
    assert np.mean(confidences) == pytest.approx(0.75, abs=0.05)
