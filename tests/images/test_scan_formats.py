"""Corrupt scans, layered PDFs, non-square pixels and resolution metadata."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from digitlens import images
from digitlens.errors import InputError


def render_scan():
    image = Image.new("L", (600, 450), 255)
    for row in range(9):
        ImageDraw.Draw(image).text((20, 10 + 48 * row), f"{4329.03 * (row + 1):.2f}   {7**row}", 0, FONT)
    return image.point(lambda value: 255 * (value > 127))


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.copy().save(file, image_format, **options)
    return file.getvalue()


def build_stream(entries, data):
    return b"<<%b/Length %d>>\nstream\n%b\nendstream" % (entries, len(data), data)


def build_image_object(size, data, entries=b"/ColorSpace/DeviceGray/BitsPerComponent 8/Filter/FlateDecode"):
    return build_stream(b"/Type/XObject/Subtype/Image/Width %d/Height %d%b" % (*size, entries), data)


def build_pdf(content, objects=(), page_entries=b"/MediaBox[0 0 144 108]"):
    """Return a one-page PDF. `objects` are numbered from 5, and `content` refers to them as /I5, /I6 and so on."""
    names = b"".join(b"/I%d %d 0 R" % (number, number) for number in range(5, 5 + len(objects)))
    page = b"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</XObject<<%b>>>>%b>>" % (names, page_entries)
    bodies = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>", page]
    pdf, offsets = b"%PDF-1.7\n", []
    for number, body in enumerate([*bodies, build_stream(b"", content), *objects], 1):
        offsets.append(b"%010d 00000 n \n" % len(pdf))
        pdf += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(offsets) + 1
    xref = b"xref\n0 %d\n0000000000 65535 f \n%b" % (size, b"".join(offsets))
    return pdf + xref + b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (size, len(pdf))


def zero_range(data, start_fraction, end_fraction):
    start, end = int(start_fraction * len(data)), int(end_fraction * len(data))
    return data[:start] + bytes(end - start) + data[end:]


def get_strip_data(tiff):
    tags = Image.open(io.BytesIO(tiff)).tag_v2
    return tiff[tags[273][0] :][: tags[279][0]]


def compute_scan_error(frame):
    return np.abs(images.convert_to_greyscale(frame.pixels).astype(int) - SCAN).mean()


FONT = ImageFont.load_default(30)
SCAN = render_scan()
SCAN_OBJECT = build_image_object(SCAN.size, zlib.compress(SCAN.tobytes()))
FULL_PAGE = b"q 144 0 0 108 0 0 cm /I5 Do Q "
GREY = b"/ColorSpace/DeviceGray/BitsPerComponent 8"
CODECS = {
    "jpeg": (encode_image(SCAN, "JPEG", quality=95), GREY + b"/Filter/DCTDecode"),
    "flate": (zlib.compress(SCAN.tobytes()), GREY + b"/Filter/FlateDecode"),
    "group4": (
        get_strip_data(encode_image(SCAN.convert("1"), "TIFF", compression="group4")),
        b"/ColorSpace/DeviceGray/BitsPerComponent 1"
        b"/Filter/CCITTFaxDecode/DecodeParms<</K -1/Columns 600/BlackIs1 true>>",
    ),
}


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("zeroed", [(0, 0.05), (0.5, 1)])
def test_pdf_with_corrupt_image_raises_input_error(codec, zeroed):
    data, entries = CODECS[codec]
    assert compute_scan_error(images.frame(build_pdf(FULL_PAGE, [build_image_object(SCAN.size, data, entries)]))) < 1
    with pytest.raises(InputError, match="damaged") as caught:
        images.frame(build_pdf(FULL_PAGE, [build_image_object(SCAN.size, zero_range(data, *zeroed), entries)]), 1, "a")
    assert caught.value.source == "a"


def test_pdf_with_flate_image_lacking_checksum_is_decoded():
    image = build_image_object(SCAN.size, zlib.compress(SCAN.tobytes())[:-4])
    assert compute_scan_error(images.frame(build_pdf(FULL_PAGE, [image]))) == 0


@pytest.mark.parametrize("compression", ["group3", "group4"])
@pytest.mark.parametrize("fill_order", [1, 2])
@pytest.mark.parametrize("zeroed", [(0, 0.1), (0.5, 0.6), (0.8, 1)])
def test_tiff_with_corrupt_fax_data_raises_input_error(compression, fill_order, zeroed):
    tiff = encode_image(SCAN.convert("1"), "TIFF", compression=compression, tiffinfo={266: fill_order})
    assert compute_scan_error(images.frame(tiff)) == 0
    data = get_strip_data(tiff)
    with pytest.raises(InputError, match="damaged"):
        images.frame(tiff.replace(data, zero_range(data, *zeroed)))


@pytest.mark.parametrize("compression", ["group3", "group4"])
def test_tiff_with_intact_fax_data_is_decoded(compression):
    rng = np.random.default_rng(0)
    for density in (0, 0.0005, 0.01, 0.5, 0.999, 1):
        pixels = rng.random((37, 3000)) < density
        tiff = encode_image(Image.fromarray(pixels), "TIFF", compression=compression, strip_size=4000)
        assert np.array_equal(images.frame(tiff).pixels, 255 * pixels)


@pytest.mark.parametrize("mask_key", [b"/Mask", b"/SMask"])
def test_pdf_with_fine_mask_renders_at_mask_resolution(mask_key):
    colour = build_image_object((2, 2), zlib.compress(bytes(4)), GREY + b"/Filter/FlateDecode" + mask_key + b" 6 0 R")
    stencil = build_image_object(SCAN.size, SCAN.convert("1").tobytes(), b"/ImageMask true/BitsPerComponent 1")
    alpha = build_image_object(SCAN.size, zlib.compress((255 - np.asarray(SCAN)).tobytes()))
    frame = images.frame(build_pdf(FULL_PAGE, [colour, stencil if mask_key == b"/Mask" else alpha]))
    assert frame.dpi == 300
    assert compute_scan_error(frame) < 1


def test_pdf_with_user_unit_renders_at_physical_resolution():
    frame = images.frame(build_pdf(b"5 5 10 10 re f", page_entries=b"/MediaBox[0 0 36 18]/UserUnit 4"))
    assert (frame.pixels.shape, frame.dpi) == ((200, 400, 3), 200)


def test_pdf_with_high_resolution_logo_keeps_scan_resolution():
    logo = build_image_object((800, 800), zlib.compress(bytes(800 * 800)))
    frame = images.frame(build_pdf(FULL_PAGE + b"q 24 0 0 24 110 70 cm /I6 Do Q", [SCAN_OBJECT, logo]))
    assert (frame.pixels.shape, frame.dpi) == ((450, 600, 3), 300)


def test_pdf_with_scan_in_strips_renders_at_native_resolution():
    content = b"".join(b"q 144 0 0 10.8 0 %.1f cm /I5 Do Q " % (10.8 * index) for index in range(10))
    assert images.frame(build_pdf(content, [build_image_object((1200, 90), zlib.compress(bytes(108_000)))])).dpi == 600


def test_pdf_with_non_square_pixels_renders_at_finer_resolution():
    fax = build_image_object((600, 225), zlib.compress(SCAN.resize((600, 225)).tobytes()))
    assert images.frame(build_pdf(FULL_PAGE, [fax])).pixels.shape == (450, 600, 3)


@pytest.mark.parametrize("padding", [b"\0", b" \n"])
def test_pdf_with_trailing_padding_is_decoded_unless_truncated(padding):
    pdf = build_pdf(FULL_PAGE, [SCAN_OBJECT])
    assert compute_scan_error(images.frame(pdf + padding * 70_000)) == 0
    with pytest.raises(InputError, match="ends early"):
        images.frame(pdf[:-300] + padding * 70_000)


@pytest.mark.parametrize("image_format", ["TIFF", "PNG", "JPEG", "BMP"])
@pytest.mark.parametrize(("size", "dpi"), [((600, 225), (200, 100)), ((300, 450), (100, 200))])
def test_non_square_pixels_are_resampled(image_format, size, dpi):
    frame = images.frame(encode_image(SCAN.resize(size), image_format, dpi=dpi))
    assert (frame.pixels.shape, frame.dpi) == ((450, 600), 200)
    assert compute_scan_error(frame) < 5


@pytest.mark.parametrize("image_format", ["TIFF", "JPEG"])
def test_non_square_pixels_follow_exif_orientation(image_format):
    exif = Image.Exif()
    exif[274] = 6
    stored = SCAN.resize((600, 225)).transpose(Image.Transpose.ROTATE_90)
    assert compute_scan_error(images.frame(encode_image(stored, image_format, dpi=(100, 200), exif=exif))) < 5


def test_image_resized_by_caller_is_not_resampled_again():
    fax = Image.open(io.BytesIO(encode_image(SCAN.resize((600, 225)), "TIFF", dpi=(200, 100))))
    assert images.frame(fax.resize((600, 450))).pixels.shape == (450, 600)


def test_concatenated_netpbm_images_are_pages():
    deep = Image.fromarray(np.asarray(SCAN).astype(np.uint16) * 257)
    pages = [SCAN.convert("1").crop((0, 0, 599, 450)), SCAN, deep, SCAN.convert("RGB")]
    content = b"\n".join(encode_image(page, "PPM") for page in pages).replace(b"P6\n", b"P6\n# comment\n")
    frames = list(images.frames(content))
    assert np.array_equal(frames[0].pixels, np.asarray(SCAN)[:, :599])
    assert [compute_scan_error(frame) for frame in frames[1:]] == [0, 0, 0]
    with pytest.raises(InputError, match="ends early") as caught:
        list(images.frames(content[:-100]))
    assert caught.value.page == 4


@pytest.mark.parametrize(
    ("tags", "expected"), [({271: "camera"}, None), ({282: 300, 283: 300, 296: 2}, 300), ({282: 100, 296: 3}, 254)]
)
def test_jpeg_dpi_is_reported_only_if_declared(tags, expected):
    exif = Image.Exif()
    exif.update(tags)
    assert images.frame(encode_image(SCAN, "JPEG", exif=exif)).dpi == expected
