"""PDF passwords and capture times."""

import io

import pytest
from PIL import ExifTags, Image

from digitlens import images
from digitlens.errors import InputError
from support.pdfs import build_text_pdf, encrypt_pdf, show_text


@pytest.mark.parametrize(("password", "cause"), [(None, "give its password"), ("Secret", "the password is wrong")])
def test_encrypted_pdf_needs_its_password(password, cause):
    pytest.importorskip("pypdf")
    plain = build_text_pdf(show_text("125"))
    with pytest.raises(InputError, match=cause):
        images.frame(encrypt_pdf(plain, "sécret"), password=password)
    expected = images.frame(plain).pixels
    assert (images.frame(encrypt_pdf(plain, "sécret"), password="sécret").pixels == expected).all()
    assert (images.frame(encrypt_pdf(plain, ""), password=password).pixels == expected).all()


@pytest.mark.parametrize(
    ("time", "offset", "expected"),
    [
        ("2025:03:09 07:05:01", None, "2025-03-09T07:05:01"),
        ("2025:03:09 07:05:01", "-05:30", "2025-03-09T07:05:01-05:30"),
        ("2025:03:09 07:05:01", "   :  ", "2025-03-09T07:05:01"),
        ("0000:00:00 00:00:00", None, None),
        (None, None, None),
    ],
)
def test_capture_time_comes_from_exif(time, offset, expected):
    exif, buffer = Image.Exif(), io.BytesIO()
    tags = {ExifTags.Base.DateTimeOriginal: time, ExifTags.Base.OffsetTimeOriginal: offset}
    exif.get_ifd(ExifTags.IFD.Exif).update({tag: value for tag, value in tags.items() if value})
    Image.new("L", (8, 8)).save(buffer, "JPEG", exif=exif)
    assert images.frame(buffer.getvalue()).captured_at == expected
