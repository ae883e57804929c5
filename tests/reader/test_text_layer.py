"""Born-digital PDFs, read through `Reader.read`."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypdfium2 as pdfium
import pytest
from fontTools.pens.basePen import BasePen
from fontTools.ttLib import TTFont
from PIL import ImageFont

from digitlens import Reader, images
from digitlens.document.flags import Flag
from digitlens.errors import InputError
from support.pdfs import PIXELS_PER_POINT, build_text_pdf, show_text
from support.rendering import render_text

WHITE_BOX = "q 1 g {} {} {} {} re f Q\n"


@pytest.fixture(scope="module")
def reader():
    return Reader(threads=1)


@pytest.fixture
def network_calls(reader, monkeypatch):
    """The names of the recognition methods that `reader` calls."""
    calls = []
    for name in ("recognise_page", "recognise_regions"):
        method = getattr(reader, name)
        monkeypatch.setattr(
            reader, name, lambda *a, name=name, method=method, **k: calls.append(name) or method(*a, **k)
        )
    return calls


def read_numbers(reader, content, options=None, **pdf_options):
    return reader.read(build_text_pdf(content, **pdf_options), **(options or {}))[0].numbers


def get_texts(tokens):
    return [token.text for token in tokens]


def get_ink_edges(pixels):
    ys, xs = np.nonzero(pixels.min(2) < 128)
    return xs.min(), ys.min(), xs.max() + 1, ys.max() + 1


def show_runs(*runs, size=12):
    """Return text operators for `runs` of (text, relative size, rise in font sizes), with no gaps between them."""
    body = "".join(
        f"/Sans {scale * size} Tf {rise * size} Ts <{text.encode('cp1252').hex()}>Tj " for text, scale, rise in runs
    )
    return f"BT 20 100 Td {body} ET\n"


def draw_outlines(text, x, y, size):
    """Return path operators that fill the glyphs of `text`, as "convert text to outlines" does."""
    glyphs = (font := TTFont(io.BytesIO(ImageFont.load_default(10).font_bytes))).getGlyphSet()
    operators = []

    class PathPen(BasePen):
        def _moveTo(self, point):
            operators.append("{} {} m".format(*point))

        def _lineTo(self, point):
            operators.append("{} {} l".format(*point))

        def _curveToOne(self, *points):
            operators.append(" ".join(f"{value:.1f}" for point in points for value in point) + " c")

    for character in text:
        (glyph := glyphs[font.getBestCmap()[ord(character)]]).draw(PathPen(glyphs))
        operators.append(f"f 1 0 0 1 {glyph.width} 0 cm")
    scale = size / font["head"].unitsPerEm
    return f"q {scale:f} 0 0 {scale:f} {x} {y} cm {' '.join(operators)} Q\n"


def test_text_and_ruling_lines_are_read_exactly_without_a_network(reader, network_calls):
    rows = [["Region", "2023", "2024"], ["North", "1,204.50", "-17.25"], ["South", "986.00", "3.10"]]
    content = "0.9 g 15 130 300 20 re f 0 g 0.5 w " + "".join(
        f"{15 + 100 * j} {130 - 20 * i} 100 20 re S " + show_text(text, 20 + 100 * j, 136 - 20 * i, 9)
        for i, row in enumerate(rows)
        for j, text in enumerate(row)
    )
    (page,) = reader.read(build_text_pdf(content), table=True)
    assert [table.rows for table in page.tables] == [rows]
    assert {(number.confidence, number.doubtful) for number in page.numbers} == {(1, False)}
    assert network_calls == []


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("text_rotation", [0, 90, 180, 30])
def test_boxes_enclose_the_ink_in_every_orientation(reader, page_rotation, text_rotation):
    cosine, sine = np.cos(np.radians(text_rotation)), np.sin(np.radians(text_rotation))
    form = f"{cosine:f} {sine:f} {-sine:f} {cosine:f} 300 150 cm " + show_text("-4071.25", 0, 0, 24)
    pdf = build_text_pdf(
        "0.5 0 0 0.5 20 10 cm/Form Do",
        form=f"1 0 0 1 -100 -60 cm {form}".replace(" 24 Tf", " 20 Tf"),
        page_entries=f"/Rotate {page_rotation}/CropBox[10 5 350 170]",
    )
    (page,) = reader.read(pdf)
    (number,) = page.numbers
    assert (number.text, number.confidence) == ("-4071.25", 1)
    edges = number.box.left, number.box.top, number.box.right, number.box.bottom
    assert edges == pytest.approx(get_ink_edges(images.frame(pdf).pixels), abs=7 if text_rotation % 90 else 2)
    assert page.rotation == round((text_rotation - page_rotation) / 90) * 90 % 360


def test_sideways_text_is_read_on_an_upright_page(reader):
    content = show_text("Totals for the year 2024") + "0 1 -1 0 300 20 cm " + show_text("56.75", 0, 0)
    assert sorted(get_texts(read_numbers(reader, content))) == ["2024", "56.75"]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([("3,307", 1, 0), ("2", 0.6, 0.35)], ("3,307", "2")),
        ([("3,307 ", 1, 0), ("2", 0.6, 0.35)], ("3,307", "2")),
        ([("$3", 1, 0), ("59", 0.5, 0.35)], ("3.59", None)),
        ([("1.3×10", 1, 0), ("–4", 0.7, 0.4)], ("1.3e-4", None)),  # noqa: RUF001
        ([("16½", 1, 0)], ("16 1/2", None)),
        ([("2", 0.6, 0.35), ("41.5", 1, 0)], ("41.5", None)),
        ([("12", 1, 0), (".5", 0.8, 0)], ("12.5", None)),
    ],
)
def test_raised_digits_keep_their_meaning(reader, runs, expected):
    assert [(number.text, number.footnote) for number in read_numbers(reader, show_runs(*runs))] == [expected]


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        ("[(4)-167(907)-167(948)]TJ", ["4907948"]),
        ("(4\\240907\\240948)Tj", ["4907948"]),
        ("[(7)60(1)-90(1)40(.)-50(4)]TJ", ["711.4"]),
        ("[(12)-333(34)-1500(56)]TJ", ["12", "34", "56"]),
        ("[(1,)-167(2)]TJ", ["1", "2"]),
        ("3 Tc(2024 15.5)Tj", ["2024", "15.5"]),
        ("30 Tc(123)Tj", ["1", "2", "3"]),
        ("60 Tz(48.25 17)Tj", ["48.25", "17"]),
        ("17.34 0 Td(.75)Tj 0 -40 Td(next line)Tj -13.34 40 Td(25)Tj -4 0 Td(-)Tj", ["-25.75"]),
        ("(1100)Tj 0.3 0 Td(1100)Tj", ["1100"]),
    ],
    ids=[
        "thin spaces", "no-break spaces", "kerning", "word gaps", "list", "letter spacing", "columns by spacing",
        "condensed", "drawn out of order", "simulated bold",
    ],
)  # fmt: skip
def test_words_follow_the_geometry(reader, operators, expected):
    numbers = read_numbers(reader, f"BT/Sans 12 Tf 20 100 Td {operators} ET")
    assert [(number.text, number.confidence) for number in numbers] == [(text, 1) for text in expected]


@pytest.mark.parametrize(
    "hidden",
    [
        show_text("999", operators="3 Tr"),
        show_text("999", operators="1 g"),
        show_text("999", operators="/Clear gs"),
        show_text("999") + WHITE_BOX.format(15, 95, 60, 20),
        show_text("999") + "15 95 60 20 re f ",
        "q 0 0 10 10 re W n " + show_text("999") + "Q ",
        show_text("999", x=400),
        show_text("999", 200, 50, operators="1 g"),
    ],
    ids=["invisible", "white", "transparent", "covered", "redacted", "clipped", "off the page", "white under the text"],
)
def test_hidden_text_is_not_read(reader, hidden):
    numbers = read_numbers(reader, hidden + show_text("125.50", 200, 50))
    assert [(number.text, number.confidence) for number in numbers] == [("125.50", 1)]


@pytest.mark.parametrize(("left", "typed"), [(20, "888.80"), (20, "338.33"), (20, "333.33"), (50.02, "8")])
def test_value_that_was_covered_and_typed_again_is_read_as_shown(reader, left, typed):
    content = show_text("333.33") + WHITE_BOX.format(left, 95, 60, 20) + show_text(typed, left)
    assert [(n.text, n.doubtful) for n in read_numbers(reader, content)] == [("333.33"[: -len(typed)] + typed, False)]


def test_white_text_on_a_fill_and_colours_of_equal_luminance_are_read(reader):
    content = "0 90 100 30 re f " + show_text("71.5", operators="1 g")
    content += "0 0.51 0 rg 0 20 100 30 re f " + show_text("82.6", y=30, operators="1 0 0 rg")
    assert [(n.text, n.confidence) for n in read_numbers(reader, content)] == [("71.5", 1), ("82.6", 1)]


def test_comma_clipped_by_its_row_is_kept(reader):
    (number,) = read_numbers(reader, "0 99.7 200 20 re W n " + show_text("48,443.43"))
    assert (number.text, number.confidence) == ("48,443.43", 1)


@pytest.mark.parametrize("clip_width", [46.7, 50])
def test_number_clipped_by_its_cell_is_flagged(reader, clip_width):
    (number,) = read_numbers(reader, f"0 0 {clip_width} 180 re W n " + show_text("4821375"))
    assert number.text.startswith("4821") and number.text != "4821375" and Flag.CUT_OFF in number.flags


@pytest.mark.parametrize(("line_y", "expected"), [(104, (Flag.CROSSED_OUT,)), (98.5, ())])
def test_number_that_is_struck_through_is_flagged(reader, line_y, expected):
    (number,) = read_numbers(reader, show_text("19.99") + f"0.6 w 19 {line_y} m 51 {line_y} l S")
    assert (number.text, number.flags) == ("19.99", expected)


def test_region_selects_text_and_flags_a_number_that_it_cuts(reader):
    content = show_text("48213.75") + show_text("66", 100) + show_text("99", 300)
    numbers = read_numbers(reader, content, {"region": (round(33.3 * PIXELS_PER_POINT), 150, 400, 120)})
    assert [(n.text, n.flags) for n in numbers] == [("213.75", (Flag.CUT_OFF,)), ("66", ())]
    assert numbers[1].box.left == pytest.approx(100 * PIXELS_PER_POINT, abs=3)


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"[A-Z]{2}-\d{4}", "Ref (AB-1234), 77", [("AB-1234", False), ("77", True)]),
        (r"\d{3} \d{4}", "Call 555 0168 today", [("555 0168", False)]),
        (r"\d{4}", "7   3   0   5", [("7305", False)]),
        (r"\d+\.\d\d", "$12.50 and 3.5", [("12.50", False), ("3.5", True)]),
        (r"\d+\.\d\d", "(12.50)", [("(12.50)", True)]),
    ],
)
def test_pattern_groups_matches_and_flags_other_numbers(reader, pattern, text, expected):
    assert [(n.text, n.doubtful) for n in read_numbers(reader, show_text(text), {"pattern": pattern})] == expected


@pytest.mark.parametrize(
    "to_unicode",
    [
        {"3": "8", "8": "3"},
        {"6": "9"},
        {"-": "2"},
        {"-": "¡"},
        {".": ":"},
        dict(zip("0123456789", "kwxanmerus", strict=True)),
        {digit: chr(0xF000 + ord(digit)) for digit in "0123456789"},
        {digit: chr(0x4E00 + ord(digit)) for digit in "0123456789"},
    ],
    ids=[
        "swapped",
        "many to one",
        "minus as digit",
        "minus as symbol",
        "point as colon",
        "letters",
        "private use",
        "other script",
    ],
)
def test_font_with_wrong_characters_is_read_from_its_glyphs(reader, to_unicode):
    content = show_text("-3896.25", font="Mapped") + show_text("1470", y=70, font="Mapped")
    numbers = read_numbers(reader, content + show_text("52.5", y=40, font="Serif"), to_unicode=to_unicode)
    assert get_texts(numbers) == ["-3896.25", "1470", "52.5"]
    assert numbers[0].confidence < numbers[2].confidence == 1


@pytest.mark.parametrize("declared", ["2", "\uf02d"])
def test_separate_sign_with_a_wrong_character_is_not_lost(reader, declared):
    content = show_text("\N{EN DASH}", font="Mapped") + show_text("46.25", 29.5)
    assert get_texts(read_numbers(reader, content, to_unicode={"\x96": declared})) == ["-46.25"]


def test_two_digits_with_equal_extents_that_declare_one_character_are_told_apart(reader):
    content = show_text("6142", font="Mapped") + show_text("7951", y=70, font="Mapped")
    (page,) = images.frames(build_text_pdf(content, to_unicode={"9": "6"}))
    boxes = page.text_layer.glyphs.boxes
    boxes[5, 2:] = boxes[5, :2] + boxes[0, 2:] - boxes[0, :2]  # In the standard fonts they differ by a hair.
    assert get_texts(reader.read_page(page).numbers) == ["6142", "7951"]


def test_font_is_verified_once_for_each_document(reader, network_calls):
    single = build_text_pdf(show_text("3852", font="Mapped"), to_unicode={"3": "8"})
    reader.read(single)
    expected_count = network_calls.count("recognise_regions")
    document, buffer = pdfium.PdfDocument.new(), io.BytesIO()
    document.import_pages(pdfium.PdfDocument(single), [0, 0, 0])
    document.save(buffer)
    network_calls.clear()
    assert [page.text for page in reader.read(buffer.getvalue())] == ["3852"] * 3
    assert network_calls.count("recognise_regions") == expected_count > 0


@pytest.mark.parametrize("rotation", [0, 90])
def test_image_and_outlines_beside_text_are_read_once(reader, rotation):
    image = render_text("7340.15")
    content = show_text("Invoice total 2210", y=150) + draw_outlines("5628", 20, 20, 14)
    content += f"q {image.width / 2.5} 0 0 {image.height / 2.5} 20 70 cm/Image Do Q"
    numbers = read_numbers(reader, content, image=image, page_entries=f"/Rotate {rotation}")
    assert [(n.text, n.confidence == 1) for n in numbers] == [("2210", True), ("7340.15", False), ("5628", False)]


def test_small_outlined_number_is_not_lost(reader):
    numbers = read_numbers(reader, show_text("Total") + draw_outlines("47", 200, 100, 7))
    assert get_texts(numbers) == ["47"]


@pytest.mark.parametrize("operators", ["3 Tr", "0 Tr"], ids=["invisible", "under the scan"])
def test_earlier_ocr_text_is_ignored(reader, operators):
    content = show_text("1111", 100, 70, 60, operators=operators) + "360 0 0 180 0 0 cm/Image Do"
    assert get_texts(read_numbers(reader, content, image=render_text("7340").resize((400, 200)))) == ["7340"]


def test_form_field_value_is_read(reader):
    widget = "/Annots[<</Type/Annot/Subtype/Widget/FT/Tx/T(a)/F 4/Rect[0 0 360 180]/AP<</N 7 0 R>>>>]"
    numbers = read_numbers(reader, show_text("Amount"), form=show_text("604.25", 100), page_entries=widget)
    assert get_texts(numbers) == ["604.25"]


def test_threads_read_pdfs_concurrently(reader):
    pdfs = [build_text_pdf(show_text(f"{index}.25")) for index in range(12)]
    with ThreadPoolExecutor(4) as executor:
        assert [pages[0].text for pages in executor.map(reader.read, pdfs)] == [f"{i}.25" for i in range(12)]


def test_damaged_content_gives_a_page_or_an_input_error(reader):
    rng = np.random.default_rng(0)
    operators = "BT /Sans 12 Tf 1 0 0 1 20 100 Tm 0 Tc 100 Tz 0 Ts (12.5 x) Tj /Mapped 8 Tf [ (3) -167 (456) ] TJ ET"
    replacements = ["0", "-1", "0.00001", "99999", "-2147483648", "9" * 30 + ".0", "()", "<00ff>", "", "Q"]
    page_count = 0
    for _ in range(25):
        content = " ".join(rng.choice(replacements) if rng.random() < 0.1 else word for word in operators.split())
        try:
            (page,) = reader.read(build_text_pdf(content), words=True, table=True)
        except InputError:
            continue
        page_count += 1
        for box in (token.box for line in page.lines for token in line.tokens):
            assert 0 <= box.left < box.right <= page.width and 0 <= box.top < box.bottom <= page.height
    assert page_count > 15
