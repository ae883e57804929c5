import contextlib
import io
import random
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pypdfium2
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from digitlens import images
from digitlens.errors import InputError, UsageError


def render_text(text="59756", foreground=0, background=255, mode="L", size=(120, 48)):
    image = Image.new(mode, size, background)
    ImageDraw.Draw(image).text((10, 6), text, foreground, ImageFont.load_default(30))
    return image


def encode_image(image, image_format, **options):
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def encode_pages(image_format, **options):
    first, *rest = (page.copy() for page in PAGES)  # Pillow leaves one format's settings on what it saves
    return encode_image(first, image_format, save_all=True, append_images=rest, **options)


def decode_greyscale(source):
    return images.convert_to_greyscale(images.frame(source).pixels).astype(int)


CLEAN = np.asarray(render_text()).astype(int)
PAGES = [render_text("11"), render_text(""), render_text("2537")]


@pytest.mark.parametrize(
    ("image_format", "mode", "error"),
    [
        *[(image_format, "L", 0) for image_format in ("PNG", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")],
        *[("PNG", mode, 0) for mode in ("P", "LA", "RGB", "RGBA")],
        *[("TIFF", mode, 0) for mode in ("CMYK", "I", "F")],
        *[(image_format, "RGB", 3) for image_format in ("JPEG", "WEBP", "AVIF", "PDF")],
        ("JPEG", "CMYK", 3),
    ],
)
def test_frame_detects_format_from_content(tmp_path, image_format, mode, error):
    path = tmp_path / "Zähler März.png"
    path.write_bytes(encode_image(render_text().convert(mode), image_format))
    assert np.abs(decode_greyscale(path) - CLEAN).mean() <= error


def test_frame_decodes_every_source_type_identically():
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    png = encode_image(render_text(), "PNG")
    arrays = [CLEAN, CLEAN / 255, CLEAN / 127.5 - 1, CLEAN[..., None], np.dstack([CLEAN] * 3).astype(np.float32)]
    for source in [
        png,
        bytearray(png),
        io.BytesIO(png),
        Pipe(png),
        render_text(),
        Image.open(io.BytesIO(png)),
        *arrays,
    ]:
        assert (decode_greyscale(source) == CLEAN).all()
    for mask in [CLEAN > 127, (CLEAN > 127).astype(np.uint8), encode_image(Image.fromarray(CLEAN > 127), "TIFF")]:
        assert (decode_greyscale(mask) == 255 * (CLEAN > 127)).all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(("bits", "channels", "error"), [(16, 1, 0), (12, 1, 0), (10, 1, 0), (16, 3, 0), (12, 3, 16)])
def test_frame_scales_high_bit_depth_to_full_range(suffix, bits, channels, error):
    deep = np.dstack([np.rint(CLEAN / 255 * (2**bits - 1)).astype(np.uint16)] * channels)
    assert np.abs(decode_greyscale(cv2.imencode(suffix, deep)[1].tobytes()) - CLEAN).max() <= error


@pytest.mark.parametrize("size", [(120, 48), (1100, 700)])
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
def test_frame_exif_orientation_matches_pillow(image_format, size):
    image = render_text(size=size)
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        content = encode_image(image, image_format, exif=exif, compress_level=1)
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        assert np.array_equal(images.frame(content).pixels, expected)


def test_frame_ignores_corrupt_exif():
    assert (decode_greyscale(encode_image(render_text(), "PNG", exif=b"Exif\0\0nonsense")) == CLEAN).all()


@pytest.mark.parametrize(("foreground", "expected"), [(0, CLEAN), (255, 255 - CLEAN)])
@pytest.mark.parametrize("mode", ["RGBA", "LA"])
def test_frame_with_transparent_background_keeps_contrast(mode, foreground, expected):
    image = Image.new("L", (120, 48), foreground).convert(mode)
    image.putalpha(ImageOps.invert(render_text()))
    assert np.abs(decode_greyscale(encode_image(image, "PNG")) - expected).max() <= 1


def test_frame_with_transparent_corners_composites_on_white():
    image = render_text().convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 6, 6))
    assert np.abs(decode_greyscale(image) - CLEAN).max() <= 1


def test_convert_to_greyscale_keeps_text_of_another_hue_among_black_text():
    page = np.tile(np.asarray(render_text(mode="RGB")), (20, 10, 1))
    page[:48, :120] = render_text(foreground=(220, 40, 40), background=(40, 200, 60), mode="RGB")
    decoded = decode_greyscale(page)
    assert np.ptp(decoded[:48, :120]) > 40
    assert np.ptp(decoded[48:]) > 150


@pytest.mark.parametrize(
    ("foreground", "background"),
    [((255, 255, 0), (255, 255, 255)), ((220, 40, 40), (40, 132, 40)), ((0, 0, 255), (97, 0, 0))],
)
@pytest.mark.parametrize("size", [(120, 48), (1700, 2300)])
def test_to_grey_with_equal_luminance_keeps_contrast(foreground, background, size):
    decoded = decode_greyscale(render_text(foreground=foreground, background=background, mode="RGB", size=size))[
        :48, :120
    ]
    assert abs(decoded[CLEAN == 0].mean() - decoded[CLEAN == 255].mean()) > 120


def test_to_grey_preserves_polarity():
    rng = np.random.default_rng(0)
    for _ in range(50):
        dark, light = tuple(rng.integers(0, 130, 3).tolist()), tuple(rng.integers(150, 256, 3).tolist())
        decoded = decode_greyscale(render_text(foreground=dark, background=light, mode="RGB"))
        assert decoded[CLEAN == 0].mean() < decoded[CLEAN == 255].mean() - 20
    assert decode_greyscale(np.full((1, 1, 3), 77, np.uint8)).tolist() == [[77]]


@pytest.mark.parametrize("image_format", ["TIFF", "GIF", "PDF"])
def test_frames_yields_every_page_in_order(image_format):
    content = encode_pages(image_format, resolution=150)
    actual = list(images.frames(content, "book"))
    assert [(frame.source, frame.page) for frame in actual] == [("book", 1), ("book", 2), ("book", 3)]
    for frame, page in zip(actual, PAGES, strict=True):
        assert np.abs(images.convert_to_greyscale(frame.pixels).astype(int) - page).mean() < 3
        assert np.array_equal(images.frame(content, frame.page).pixels, frame.pixels)
        assert frame.dpi == (None if image_format == "GIF" else 150)
    with pytest.raises(InputError, match="no page 4"):
        images.frame(content, 4)


def test_frames_skips_thumbnails():
    assert len(list(images.frames(encode_pages("MPO")))) == 1
    thumbnail = render_text().resize((30, 12))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    tiff = encode_image(render_text(), "TIFF", save_all=True, append_images=[thumbnail, render_text()])
    assert [frame.pixels.shape for frame in images.frames(tiff)] == [(48, 120)] * 2


def test_frames_restores_frame_of_pillow_image():
    image = Image.open(io.BytesIO(encode_pages("TIFF")))
    assert len(list(images.frames(image))) == 3
    assert np.array_equal(image, PAGES[0])
    image.seek(2)
    (only,) = images.frames(image)
    assert np.array_equal(only.pixels, PAGES[2])


def test_vector_pdf_renders_at_200_dpi_from_many_threads():
    document, file = pypdfium2.PdfDocument.new(), io.BytesIO()
    document.new_page(144, 72).set_rotation(90)
    document.save(file)
    document.close()
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(images.frame, [file.getvalue()] * 20))
    assert {(frame.pixels.shape, frame.dpi) for frame in actual} == {((400, 200, 3), 200)}


def test_heic_is_decoded_or_names_missing_extra(monkeypatch):
    heif, file = pytest.importorskip("pillow_heif"), io.BytesIO()
    heif.from_pillow(render_text().convert("RGB")).save(file, quality=90)
    assert np.abs(decode_greyscale(file) - CLEAN).mean() < 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"photo: HEIC needs the 'heic' extra"):
        images.frame(file, name="photo")


def build_png_with_size(width, height):
    png = encode_image(render_text(), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


def build_encrypted_pdf():
    encryption = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%s> /U <%s> >>" % (b"1a" * 32, b"2b" * 32)
    return encode_image(render_text(), "PDF").replace(b"trailer\n<<", b"trailer\n<< /ID [<00> <00>] " + encryption)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "is empty"),
        (b"BMW sales, 2019 to 2024", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", "not an image"),
        (encode_image(render_text(), "PNG")[:600], "ends early"),
        (encode_image(render_text(), "JPEG")[:900], "ends early"),
        (encode_image(render_text(), "PDF")[:1500], "ends early"),
        (build_png_with_size(30_000, 30_000), "30000 x 30000 pixels is over the limit of 160 megapixels"),
        (build_encrypted_pdf(), "encrypted"),
        ("no such file.png", "no such file"),
        (".", "is a directory"),
        (np.zeros((3, 40, 50)), r"shape \(3, 40, 50\)"),
        (np.zeros((0, 5)), "no pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_frames_with_invalid_source_raises_input_error(source, cause):
    with pytest.raises(InputError, match=f"^scan: .*{cause}.*; "):
        list(images.frames(source, "scan"))


def test_frame_with_unsupported_type_raises_usage_error():
    with pytest.raises(UsageError, match="can't read a list"):
        images.frame([[0, 1]])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("image_format", "options"),
    [("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"}), ("PDF", {}), ("PNG", {}), ("WEBP", {})],
)
def test_frames_with_truncated_file_never_drops_pages_silently(image_format, options):
    content = encode_pages(image_format, **options)
    whole = [frame.pixels for frame in images.frames(content)]
    for length in range(1, len(content), len(content) // 100):
        with contextlib.suppress(InputError):
            assert np.array_equal([frame.pixels for frame in images.frames(content[:length])], whole), length


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("image_format", ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "PDF"])
def test_frame_with_corrupt_byte_decodes_or_raises_input_error(image_format, monkeypatch):
    monkeypatch.setattr("digitlens.images.limits.MAX_PIXELS", 10**6)
    content, rng = encode_image(render_text(), image_format), random.Random(0)
    for _ in range(60):
        damaged = bytearray(content)
        damaged[rng.randrange(rng.choice([100, len(content)]))] = rng.randrange(256)
        with contextlib.suppress(InputError):
            assert images.frame(damaged).pixels.dtype == np.uint8


@pytest.mark.slow
@pytest.mark.parametrize("name", ["large.tif", "large.jpg"])
def test_frame_with_108_megapixels_emits_no_warning(name, tmp_path):
    page = Image.new("1", (12_000, 9_000), 1)
    page.save(tmp_path / name, **{"compression": "group4", "append_images": [page]} if name == "large.tif" else {})
    script = (
        "import sys; from PIL import Image; limit = Image.MAX_IMAGE_PIXELS; from digitlens import images;"
        "assert images.frame(sys.argv[1]).pixels.shape == (9_000, 12_000); assert Image.MAX_IMAGE_PIXELS == limit"
    )
    assert subprocess.run([sys.executable, "-W", "error", "-c", script, tmp_path / name]).returncode == 0


def test_find_images_yields_natural_order(tmp_path):
    expected = ["2.png", "10.JPG", "a.pdf", "box 9/x.tif", "box 10/x.tif"]
    for name in [*expected, "notes.txt", "._2.png", ".cache/3.png", "2.png.annotated.png"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    assert list(images.find_images(tmp_path)) == [str(tmp_path / name) for name in expected]
