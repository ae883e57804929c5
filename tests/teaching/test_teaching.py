import random
import subprocess
import sys

import numpy as np
import pytest
from PIL import ImageOps
from rapidfuzz.distance import Levenshtein

import digitlens
from digitlens.cli import main
from digitlens.errors import InputError, UsageError
from digitlens.nets.export import to_onnx
from digitlens.nets.recogniser import RecogniserNet
from digitlens.notation import find_numbers, is_number
from digitlens.reader.recognition.recogniser import Recogniser
from digitlens.storage import write_model
from digitlens.synthesis.alphabet import ALPHABET
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.lines import draw_line
from digitlens.synthesis.scribe import Scribe
from digitlens.teaching.alignment import ForcedAligner
from digitlens.teaching.records import Accuracy, FineTuningReport
from digitlens.teaching.samples import extract_labelled_lines, find_numerals
from digitlens.teaching.teach import teach
from digitlens.teaching.transcriptions import find_labelled_images
from digitlens.training.replay import load_replay, save_replay
from support.rendering import render_text

GRID = [["238", "4.75", "960"], ["5083", "72", "6.49"], ["847", "3.26", "5529"], ["90.4", "683", "27"]]
LINES = [" ".join(row) for row in GRID]
# Mirrored letters simulate a script that the reader was not trained on.
UNKNOWN_SCRIPT = str.maketrans("FRK", "೧೨೩")


@pytest.fixture(scope="module")
def aligner():
    return ForcedAligner(digitlens.Reader(threads=1), ALPHABET)


@pytest.fixture(scope="module")
def align(aligner):
    def align(image, lines):
        labelled_lines, problems = aligner.align(np.asarray(image.convert("L")), lines, omits_separators=False)
        return [word for line in labelled_lines for word in line.sample.text.split()], problems

    return align


@pytest.fixture(scope="module")
def page():
    return render_text("\n".join((" " * 14).join(row) for row in GRID), size=28)


def render_unknown_script(letters):
    mirrored = ImageOps.mirror(render_text("\n".join(line[::-1] for line in letters.split())))
    return mirrored, letters.translate(UNKNOWN_SCRIPT)


def test_align_matching_page_labels_every_value(align, page):
    assert align(page, LINES) == (" ".join(LINES).split(), [])
    assert align(page.rotate(180), LINES) == (" ".join(LINES).split(), [])


def test_align_absent_lines_and_values_are_reported(align, page):
    words, problems = align(page, [LINES[0], "1111 1111", "5083 72 31415 6.49", LINES[3]])
    assert words == [*GRID[0], *GRID[1], *GRID[3]]
    assert problems == ["line 2: '1111 1111' was not found in the image", "line 3: no unambiguous position for '31415'"]


def test_align_other_page_transcription_gives_no_samples(align, page):
    words, (problem,) = align(page, ["111 1.11 111", "1111 11 1.11", "111 1.11 1111", "11.1 111 11"])
    assert not words
    assert "none of its 4 lines" in problem


def test_align_label_may_correct_but_not_contradict_prediction(align):
    assert align(render_text("52846"), ["52346"]) == (["52346"], [])
    words, (problem,) = align(render_text("52846"), ["10917"])
    assert not words
    assert "the image reads '52846'" in problem


def test_align_unknown_script_uses_line_order(align):
    image, text = render_unknown_script("FRKKR\nKFRFF\nRRFKF")
    assert align(image, text.split()) == (text.split(), [])
    assert not align(image, text.split()[:2])[0]


def extract_from_csv(aligner, directory, image, csv_text):
    image.save(directory / "page.png")
    (directory / "page.csv").write_text(csv_text)
    return list(extract_labelled_lines(find_labelled_images([directory]).items, aligner, False, lambda fraction: None))


@pytest.mark.parametrize("rows", [["4272,87", "9613,28", "229,02"], ["1,234,567", "83,906", "5,420,718"]])
@pytest.mark.parametrize("printed_comma", [",", " " * 14])
def test_extract_labelled_lines_ambiguous_commas_follow_the_page(aligner, tmp_path, rows, printed_comma):
    page_text = "\n".join(rows).replace(",", printed_comma)
    lines = extract_from_csv(aligner, tmp_path, render_text(page_text, size=28), "\n".join(rows))
    assert [word for line in lines for word in line.sample.text.split()] == page_text.split()


def test_extract_labelled_lines_unresolved_commas_skip_the_file(aligner, tmp_path):
    (skipped,) = extract_from_csv(aligner, tmp_path, render_text("5555"), "4272,87")
    assert skipped.failed
    assert "'4272,87' in its CSV transcription may be one number or several" in skipped.reason


@pytest.mark.slow
def test_teach_new_script_is_learnt_without_forgetting_digits(tmp_path, capsys):
    rng = random.Random(0)
    for index in range(30):
        image, text = render_unknown_script("".join(rng.choices("FRK", k=4)) + rng.choice(["F", "R", "K", "KF"]))
        image.save(tmp_path / f"{index}.png")
        (tmp_path / f"{index}.gt.txt").write_text(text, encoding="utf-8")
    render_text("12").save(tmp_path / "unlabelled.png")
    model = tmp_path / "my.model"
    assert main(["teach", str(tmp_path), "-o", str(model), "--steps", "60"]) == 0
    captured = capsys.readouterr()
    assert "Validation accuracy (n = 3): before 0.0% right" in captured.out
    assert "validation samples is worse" not in captured.out
    assert "unlabelled.png: it has no transcription" in captured.err

    reader, (image, text) = digitlens.Reader(model), render_unknown_script("RKFRKFR")
    assert Recogniser(model).alphabet == ALPHABET + "೧೨೩"
    for pattern in (None, r"\d+"):
        assert Levenshtein.distance(reader.read(image, pattern=pattern)[0].text, text) <= 1
    assert reader.read(render_text("408.25"))[0].text == "408.25"


@pytest.fixture
def amounts(tmp_path):
    """Return a directory of images of amounts whose labels omit the decimal point."""
    values = [f"{value / 100:.2f}" for value in random.Random(0).sample(range(1000, 99999), 10)]
    for value in values:
        render_text(value).save(tmp_path / f"{value}.png")
    rows = "".join(f"{value}.png\t{value.replace('.', '')}\n" for value in values)
    (tmp_path / "truth.tsv").write_text("file\ttext\n" + rows)
    return tmp_path


@pytest.mark.slow
def test_teach_labels_without_separators_preserve_decimal_point(amounts):
    stages = []
    report = teach([amounts], amounts / "my.model", steps=25, on_progress=lambda stage, fraction: stages.append(stage))
    assert list(dict.fromkeys(stages)) == ["aligning", "training", "checking"]
    assert (report.training_sample_count, report.after.sample_count, report.step_count, report.omits_separators) == (
        8,
        2,
        25,
        True,
    )
    assert digitlens.read(render_text("572.38"), model=amounts / "my.model")[0].text == "572.38"


def test_teach_unusable_file_is_skipped_with_exit_status_1(amounts, capsys):
    corrupt_image = next(amounts.glob("*.png"))
    corrupt_image.write_text("not an image")
    assert main(["teach", str(amounts), "-o", str(amounts / "my.model"), "--seconds", "0.5"]) == 1
    assert f"Skipped {corrupt_image}: not an image" in capsys.readouterr().err
    assert Recogniser(amounts / "my.model").alphabet == ALPHABET


def test_teach_smaller_base_model_keeps_its_alphabet(amounts):
    alphabet = " 0123456789.,"
    smaller = RecogniserNet(len(alphabet) + 1, (16, 32, 64, 96, 176), depth=1)
    network = to_onnx(smaller, (1, 1, 32, 64), {0: "lines", 3: "width"})
    write_model(amounts / "few.model", "recogniser", {"alphabet": alphabet}, {"network.onnx": network})
    assert teach([amounts], amounts / "my.model", base_model=amounts / "few.model", steps=3).step_count == 3
    assert Recogniser(amounts / "my.model").alphabet == alphabet


@pytest.mark.slow
@pytest.mark.parametrize("is_regression", [True, False])
def test_teach_existing_output_is_replaced_only_without_regression(amounts, monkeypatch, capsys, is_regression):
    monkeypatch.setattr(FineTuningReport, "worse", is_regression)
    for name in ("my.model", "my-2.model"):
        (amounts / name).write_bytes(b"previous")
    status = main(["teach", str(amounts), "-o", str(amounts / "my.model"), "--steps", "1"])
    saved_model = amounts / ("my-3.model" if is_regression else "my.model")
    assert status == int(is_regression)
    assert Recogniser(saved_model).alphabet == ALPHABET
    assert saved_model.name in capsys.readouterr().err
    assert [path.read_bytes() for path in amounts.glob("*.model") if path != saved_model] == [b"previous"] * (
        1 + status
    )


def test_teach_interrupted_saves_nothing(amounts):
    def interrupt(stage, fraction):
        if stage == "training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        teach([amounts], amounts / "my.model", on_progress=interrupt)
    assert not (amounts / "my.model").exists()


def test_teach_invalid_arguments_raise(amounts):
    (amounts / "empty").mkdir()
    with pytest.raises(UsageError, match="one of the inputs"):
        teach([amounts], amounts / "truth.tsv")
    with pytest.raises(UsageError, match="greater than 0"):
        teach([amounts], amounts / "my.model", seconds=0)
    with pytest.raises(InputError, match="nothing to teach from"):
        teach([amounts / "empty"], amounts / "my.model")
    with pytest.raises(InputError, match="no such file"):
        teach([amounts / "missing"], amounts / "my.model")


def test_teach_without_pytorch_names_the_extra(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from digitlens.cli import main; sys.exit(main())"
    result = subprocess.run([sys.executable, "-c", code, "teach", tmp_path, "-o", "m"], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "'train' extra" in result.stderr


@pytest.mark.parametrize(
    ("labels", "numbers", "words"),
    [
        (["AB12", "C-301", "77A"], ["AB12", "C-301", "CAB"], ["Total"]),
        (["七三", "3½", "٣\u066b٤"], ["七三", "3½", "٣\u066b٤"], ["Total"]),
        (["in the 1990s it was rather dry"], ["1990"], ["was", "s"]),
    ],
)
def test_find_numerals_returns_characters_used_in_numbers(labels, numbers, words):
    numerals = "".join(find_numerals(labels))
    assert all(is_number(text, numerals) for text in numbers)
    assert not any(find_numbers(text, numerals) for text in words)


@pytest.mark.parametrize(
    ("validation_correct", "replay_correct", "warning_text"),
    [(9, 80, ""), (7, 80, "validation samples"), (9, 60, "generated numbers")],
)
def test_report_regression_gives_warning(validation_correct, replay_correct, warning_text):
    accuracies = [
        Accuracy(count, right, 4 * count, count - right)
        for count, right in [(10, 8), (10, validation_correct), (100, 82), (100, replay_correct)]
    ]
    report = FineTuningReport(
        "m", 90, *accuracies, [], 0, "", has_words=False, omits_separators=False, step_count=1, seconds=1
    )
    assert report.worse == ("worse" in str(report)) == bool(warning_text)
    assert all(warning_text in warning for warning in report.to_dict()["warnings"])


def test_replay_file_round_trips(tmp_path):
    rng, renderer = Dice(0), Scribe(font_directories=[])
    samples = [draw_line(rng, renderer) for _ in range(60)]
    save_replay(samples, tmp_path / "replay.lines")
    pixel_errors = []
    for line, loaded in zip(samples, load_replay(tmp_path / "replay.lines"), strict=True):
        assert (loaded.text, loaded.condition) == (line.text, line.condition)
        pixel_errors.append(np.abs(loaded.pixels - line.pixels.astype(float)).mean())
        np.testing.assert_allclose(loaded.boxes, line.boxes, atol=0.13)
    # JPEG compression removes pixel noise, so the noisiest line has a much larger error than the mean.
    assert np.mean(pixel_errors) < 5
    assert max(pixel_errors) < 15
