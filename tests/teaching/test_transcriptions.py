import pytest

from digitlens.errors import InputError
from digitlens.teaching.transcriptions import find_labelled_images

LABEL_TABLE = "file\ttext\tsplit\na.png\t1,5\tteach\nb.png\t007\\n8\tteach\nc.png\t9\ttest\n"


@pytest.fixture
def directory(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.png").touch()
    return tmp_path


def read_labels(*sources, **options):
    return {item.image.name: item.pages for item in find_labelled_images(sources, **options).items}


@pytest.mark.parametrize(
    "text",
    [
        LABEL_TABLE,
        "\ufeff" + LABEL_TABLE.replace("\n", "\r\n"),
        LABEL_TABLE.replace("\t", ";"),
        LABEL_TABLE.replace("1,5", '"1,5"').replace("\t", ", "),
        LABEL_TABLE.replace("1,5", '"1,5"'),
        LABEL_TABLE.replace("007\\n8", '"007\n8"'),
        LABEL_TABLE.replace("file\ttext\tsplit", "File\tTEXT\tSplit").replace("test", "Test").replace("a.png", "A.PNG"),
        f"```tsv\n{LABEL_TABLE}```\n",
        LABEL_TABLE.replace("test", "test."),
        "My logbook\n\n" + LABEL_TABLE.replace("\n", "\n\t\t\n\n"),
        "split\ttext\tnote\tfile\n\t1,5\t\ta.png\n\t007\\n8\tfaint\tb.png\ntest\t9\t\tc.png",
    ],
)
def test_find_labelled_table_format_variants_give_same_labels(directory, text):
    (directory / "truth.tsv").write_bytes(text.encode())
    assert (
        read_labels(directory) == read_labels(directory / "truth.tsv") == {"a.png": [["1,5"]], "b.png": [["007", "8"]]}
    )


def test_find_labelled_test_rows_are_included_only_on_request(directory):
    (directory / "truth.tsv").write_text(LABEL_TABLE)
    assert find_labelled_images([directory]).test_row_count == 1
    assert "c.png" in read_labels(directory, include_test=True)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a.png\t1\n", "no header"),
        (b"file,text\na.png,1,5\n", "line 2 has more cells"),
        (LABEL_TABLE.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_find_labelled_invalid_table_raises(directory, content, cause):
    (directory / "truth.tsv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        find_labelled_images([directory])


def test_find_labelled_unusable_rows_are_skipped(directory):
    (directory / "truth.tsv").write_text('file\ttext\na.png\t1\na.png\t2\nb.png\t\nd.png\t4\nc.png\t"\n')
    inputs = find_labelled_images([directory])
    assert [item.pages for item in inputs.items] == [[['"']]]
    for skipped, cause in zip(inputs.skipped, ["two different", "empty", "no image 'd.png'"], strict=True):
        assert cause in skipped.reason


def test_find_labelled_sidecar_and_following_transcriptions_are_paired(directory):
    (directory / "a.gt.txt").write_text("\N{MINUS SIGN}1·5  2\n", encoding="utf-8")
    (directory / "b.csv").write_text("1,5;;2,5\n;;\n3;4;\n")
    (directory / "notes.txt").write_text("6\f7\n")
    expected = {"a.png": [["-1.5 2"]], "b.png": [["1,5 2,5", "", "3 4"]]}
    assert read_labels(directory) == read_labels(*sorted(directory.glob("[ab].*"))) == expected
    assert "c.gt.txt" in find_labelled_images([directory]).skipped[0].reason
    assert read_labels(directory / "c.png", directory / "notes.txt") == {"c.png": [["6"], ["7"]]}


def test_find_labelled_wildcard_images_use_label_table(directory):
    (directory / "truth.tsv").write_text(LABEL_TABLE)
    assert (
        read_labels(*sorted(directory.iterdir()))
        == read_labels(*sorted(directory.glob("*.png")))
        == read_labels(directory)
    )
    assert not find_labelled_images(sorted(directory.iterdir())).skipped
    assert list(read_labels(directory / "b.png")) == ["b.png"]


@pytest.mark.parametrize(
    ("name", "text", "expected", "alternative"),
    [
        ("a.tsv", "1,234,567\n2,5\n", ["1,234,567", "2,5"], None),
        ("a.tsv", "1,234,567\t8\n2,345,678\n3,456,789\n", ["1,234,567 8", "2,345,678", "3,456,789"], None),
        ("a.csv", '"4272,87"\n"1,234"\n', ["4272,87", "1,234"], None),
        ("a.csv", "sep=,\n4272,87\n", ["", "4272 87"], None),
        ("a.csv", "sep=;\n4272,87\n", ["", "4272,87"], None),
        ("a.csv", "1.5,2.5\n3,4,5\n", ["1.5 2.5", "3 4 5"], None),
        (
            "a.csv",
            "Sum, EUR\n4272,87\n1.234,50\n",
            ["Sum EUR", "4272 87", "1.234 50"],
            ["Sum, EUR", "4272,87", "1.234,50"],
        ),
    ],
)
def test_find_labelled_commas_are_resolved_by_file_or_kept_ambiguous(directory, name, text, expected, alternative):
    (directory / name).write_text(text)
    (item,) = find_labelled_images([directory / "a.png"]).items
    assert (item.pages, item.alternative_pages) == ([expected], [alternative] if alternative else ())
