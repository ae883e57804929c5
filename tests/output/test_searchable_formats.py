"""Searchable PDFs, checked with an independent parser, and ALTO."""

import io
from xml.etree import ElementTree

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image

from digitlens import images
from digitlens.document import Alternative, Box, Failure, Line, Page, Token
from digitlens.document.flags import Flag
from digitlens.errors import InputError
from digitlens.output import write_results
from support.pdfs import build_text_pdf, encrypt_pdf, show_text
from support.rendering import render_text

pypdf = pytest.importorskip("pypdf")

TEXTS = ["12.50", "(a\\b)", "≤Ø5€"]
NAMESPACES = {"": "http://www.loc.gov/standards/alto/ns-v4#"}


def encode_image(image, image_format, **options):
    image.save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


def create_page(frame, texts=TEXTS, rotation=0):
    boxes = [Box(10 + 70 * index, 12, 60, 20) for index in range(len(texts))]
    if rotation:
        boxes = [Box(box.top, box.left, box.height, box.width) for box in boxes]
    line = Line([Token(text, 0.95, box) for text, box in zip(texts, boxes, strict=True)])
    return Page(frame.source, frame.page, *frame.pixels.shape[1::-1], rotation, [line], dpi=frame.dpi)


def write_pdf(sources, pages=None, password=None):
    if pages is None:
        pages = [create_page(f) for name in sources for f in images.frames(sources[name], name, password=password)]
    buffer = io.BytesIO()
    write_results(
        pages, buffer, "pdf", open_source=lambda page: images.Document(sources[page.source], password=password)
    )
    return buffer.getvalue()


def extract_words(pdf, password=None):
    return [page.extract_text().split() for page in pypdf.PdfReader(io.BytesIO(pdf), True, password).pages]


def render_page(pdf, width):
    page = pdfium.PdfDocument(pdf)[0]
    return page.render(width / page.get_width() * 0.99999, grayscale=True).to_numpy().astype(int)


def test_pdf_has_every_page_and_token_of_several_sources():
    image = render_text("1234567890123")
    sources = {
        "a.tif": encode_image(image, "TIFF", save_all=True, append_images=[image.convert("1")]),
        "b.pdf": encode_image(image, "PDF"),
        "c.jpg": encode_image(image, "JPEG"),
    }
    assert extract_words(write_pdf(sources)) == [TEXTS] * 4


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_pdf_stores_an_image_without_loss_at_its_physical_size(mode):
    image = render_text("1234567890123").convert(mode)
    (page,) = pypdf.PdfReader(io.BytesIO(write_pdf({"a": encode_image(image, "PNG", dpi=(300, 300))}))).pages
    assert np.array_equal(page.images[0].image.convert(mode), image)
    assert page.mediabox.width == pytest.approx(image.width * 72 / 300, abs=0.01)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pdf_embeds_a_jpeg_upright_without_its_exif(orientation):
    exif = Image.Exif()
    exif.update({274: orientation, 315: "Private Name"})
    content = encode_image(render_text("1234").convert("L").resize((260, 240)), "JPEG", exif=exif)
    pdf, expected = write_pdf({"a": content}), images.frame(content).pixels
    assert content[-500:] in pdf and b"Private Name" not in pdf
    assert np.abs(render_page(pdf, expected.shape[1]) - expected).mean() < 3


@pytest.mark.parametrize("page_rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("text_rotation", [0, 90, 180, 270])
def test_pdf_text_lies_in_its_box_and_is_invisible(page_rotation, text_rotation):
    content = "2 0 0 2 5 5 cm 50 30 20 20 re f"  # The transformation is deliberately not restored.
    source = build_text_pdf(content, page_entries=f"/Rotate {page_rotation}/CropBox[10 5 350 170]")
    page = create_page(images.frame(source, name="a"), ["80808"], text_rotation % 180)
    page.rotation = text_rotation
    pdf = write_pdf({"a": source}, [page])
    assert np.array_equal(images.frame(pdf).pixels, images.frame(source).pixels)

    document = pdfium.PdfDocument(pdf)
    for item in (target := document[0]).get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT]):
        pdfium.raw.FPDFTextObj_SetTextRenderMode(item, pdfium.raw.FPDF_TEXTRENDERMODE_FILL)
    ys, xs = np.nonzero(target.render(200 / 72, grayscale=True).to_numpy()[:90, :90] < 128)
    box = page.numbers[0].box
    assert (xs.min(), ys.min(), xs.max(), ys.max()) == pytest.approx((*box[:2], box.right, box.bottom), abs=5)


def test_pdf_does_not_repeat_existing_text():
    from digitlens import read

    image = render_text("7340.15")
    content = show_text("Total 25.00-", y=150) + f"{image.width / 2.5} 0 0 {image.height / 2.5} 20 70 cm/Image Do"
    pdf = build_text_pdf(content, image=image)
    for _ in range(2):
        pdf = write_pdf({"<bytes>": pdf}, read(pdf, words=True))
        assert extract_words(pdf) == [["Total", "25.00-", "7340.15"]]


def test_copy_of_one_pdf_keeps_its_password_and_bookmarks():
    writer = pypdf.PdfWriter(clone_from=io.BytesIO(build_text_pdf("")))
    writer.add_outline_item(title="Summary", page_number=0)
    writer.write(buffer := io.BytesIO())
    pdf = write_pdf({"a": encrypt_pdf(buffer.getvalue(), "secret")}, password="secret")
    assert extract_words(pdf, "secret") == [TEXTS]
    assert pypdf.PdfReader(io.BytesIO(pdf), password="secret").outline[0].title == "Summary"
    with pytest.raises(InputError, match="encrypted"):
        images.frame(pdf)


def test_pdf_of_a_changed_source_raises_input_error():
    page = create_page(images.frame(np.zeros((100, 300), np.uint8), name="a"))
    with pytest.raises(InputError, match="has changed"):
        write_pdf({"a": build_text_pdf("")}, [page])


def write_alto(results):
    write_results(results, buffer := io.BytesIO(), "alto")
    return ElementTree.fromstring(buffer.getvalue())


def test_alto_has_boxes_confidence_flags_and_alternatives():
    doubtful = Token("<5", 0.5, Box(1, 2, 30, 40), [], [Alternative("<6", 0.4)], flags=(Flag.LOW_CONFIDENCE,))
    line = Line([doubtful, Token("A&B", 1, Box(50, 2, 30, 40), is_number=False)])
    root = write_alto([Page("a\0<.png", 1, 300, 100, 90, [line]), Failure("b.png", "damaged")])
    assert root.findtext(".//fileName", namespaces=NAMESPACES) == "a\ufffd<.png"
    assert root.find(".//TextBlock", NAMESPACES).get("ROTATION") == "90"
    first, second = root.findall(".//String", NAMESPACES)
    keys = ("CONTENT", "HPOS", "VPOS", "WIDTH", "HEIGHT", "WC")
    assert [first.get(key) for key in keys] == ["<5", "1", "2", "30", "40", "0.5000"]
    assert root.find(f".//OtherTag[@ID='{first.get('TAGREFS')}']", NAMESPACES).get("LABEL") == "low confidence"
    assert first.findtext("ALTERNATIVE", namespaces=NAMESPACES) == "<6"
    assert (second.get("CONTENT"), second.get("TAGREFS")) == ("A&B", None)


def test_alto_names_the_source_of_each_page():
    root = write_alto([Page("a.png", 1, 30, 10), Page("b.png", 1, 30, 10)])
    identifiers = {
        item.get("fileIdentifierLocation"): item.text for item in root.iterfind(".//fileIdentifier", NAMESPACES)
    }
    assert [identifiers[page.get("ID")] for page in root.iterfind(".//Page", NAMESPACES)] == ["a.png", "b.png"]
