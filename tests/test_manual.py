"""Runs the manual's `digitlens` commands and Python examples, on small files with the names that they use."""

import pickle
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import digitlens
from digitlens import cli, datasets
from support.pdfs import encrypt_pdf
from support.rendering import render_text
from support.score_form import SCORES, render_filled_form
from support.server import GRID, render_ruled_table

ROOT = Path(__file__).parents[1]
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
# A server or a cluster would block indefinitely, so such commands are only parsed. Their own tests run them.
BLOCKING_ARGUMENTS = {"serve", "--scheduler"}


@pytest.fixture(scope="module")
def example_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    shutil.copytree(ROOT / "examples", directory / "examples")
    shutil.copytree(ROOT / "examples/score_form", directory, dirs_exist_ok=True)
    form, number, meter = (
        Image.fromarray(render_filled_form()),
        render_text("12.5"),
        Image.new("RGB", (800, 320), "white"),
    )
    meter.paste(number, (450, 230))
    glyphs = "\n".join(" ".join("0123456789") for _ in range(5))
    images = {
        "scan.pdf scan.tif thermometer.jpg photos/a.png archive/a.png labelled/a.png": number,
        "ledger.jpg ledger.png report.pdf statement.pdf scan.png": render_ruled_table(GRID[:3]),
        "scan.jpg scans/a.png": form,
        "meter.jpg": meter,
        "seven.jpg other-page.png": render_text("7"),
        "page.png": render_text(glyphs),
    }
    for names, image in images.items():
        for name in names.split():
            (directory / name).parent.mkdir(exist_ok=True)
            image.save(directory / name)
    (directory / "locked.pdf").write_bytes(encrypt_pdf((directory / "scan.pdf").read_bytes(), "secret"))
    (directory / "password.txt").write_text("secret")
    (directory / "labelled/a.gt.txt").write_text("12.5")
    (directory / "scans/a.csv").write_text("\n".join(map(",".join, SCORES)))
    known_rows = ["source,technique,style,difficulty,total", *(",".join(["scans/a.png", *row]) for row in SCORES)]
    (directory / "known.csv").write_text("\n".join(known_rows))
    (directory / "page.txt").write_text(glyphs)
    samples = datasets.load("digits").train[:120]
    for name in ("mnist", "digits"):  # A path that exists comes before a name.
        datasets.export(datasets.Dataset.from_splits(name, samples[:100], samples[100:]), directory / name, "npy")
    for name in ("train.csv", "test.csv"):
        datasets.export(datasets.Dataset.from_splits(name, samples), directory / name)
    return directory


def draw_logbook_photo():
    """Replace `photos` with the output of the logbook script. Only its first page is kept, to shorten the test."""
    shutil.rmtree("photos")
    _, *other_paths = runpy.run_path("examples/logbook/draw.py")["draw_logbook"](Path("photos"))
    for path in other_paths:
        path.unlink()


def extract_examples(page):
    for language, block in re.findall(r"^```(sh|python)\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL):
        if language == "python":
            yield block
        else:
            lines = [shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines()]
            yield from (words for words in lines if "digitlens" in words)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in sorted(PAGES) if any(extract_examples(page))])
def test_examples_run_successfully(page, example_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_directory, tmp_path / "here"))
    if "python examples/logbook/draw.py photos" in PAGES[page]:
        draw_logbook_photo()
    namespace = {"__name__": "__main__", "digitlens": digitlens}
    for example in extract_examples(page):
        if isinstance(example, str):
            exec(re.sub(r"\bseconds=\d+", "steps=1", example), namespace)
            continue
        arguments = example[example.index("digitlens") + 1 :]
        arguments += (
            ["--help"] if BLOCKING_ARGUMENTS & set(arguments) else ["--steps", "1"] if arguments[0] == "teach" else []
        )
        with Path(example[1] if example[0] == "cat" else "page.txt").open() as piped:
            monkeypatch.setattr("sys.stdin", piped)
            assert cli.main(arguments) == 0, example


@pytest.mark.slow
def test_documented_names_resolve_after_plain_import():
    manual = "\n".join(text for page, text in PAGES.items() if page != "CHANGELOG.md")
    names = set(re.findall(r"(?<![\w/.-])digitlens(?:\.[A-Za-z_]\w*)+", manual))
    for module, members in re.findall(r"^from (digitlens[\w.]*) import (\([^)]*\)|[\w, ]+)", manual, re.MULTILINE):
        names.update(f"{module}.{member}" for member in re.findall(r"(\w+)(?: as \w+)?", members))
    assert {"digitlens.errors.InputError", "digitlens.images.frame", "digitlens.batch.journal.open_journal"} <= names
    # A new interpreter, since this one has already imported the submodules.
    script = "\n".join(["import digitlens", *sorted(names)])
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_package_is_pickled_by_reference():
    assert pickle.loads(pickle.dumps(digitlens)) is digitlens


def test_unknown_name_raises_attribute_error():
    assert not hasattr(digitlens, "missing")
    assert not hasattr(digitlens.storage, "missing")


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_and_script_paths_exist(page):
    for script in re.findall(r"python ((?:benchmarks|examples)/\S+\.py)", PAGES[page]):
        assert (ROOT / script).is_file()
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", PAGES[page])):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
