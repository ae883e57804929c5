"""Serialises a one-page PDF, for content that PDFium's editing functions cannot express."""

from collections.abc import Sequence

FIRST_OBJECT_NUMBER = 5


def format_stream(data: bytes, entries: str = "") -> bytes:
    """Return a stream object that holds `data`, with `entries` in its dictionary."""
    return b"<<%b/Length %d>>\nstream\n%b\nendstream" % (entries.encode(), len(data), data)


def build_pdf(size: tuple[float, float], content: bytes, resources: str, objects: Sequence[bytes] = ()) -> bytes:
    """Return a PDF with one page of `size` points. `objects` are numbered from FIRST_OBJECT_NUMBER."""
    page = f"/Type/Page/Parent 2 0 R/MediaBox[0 0 {size[0]:f} {size[1]:f}]/Contents 4 0 R/Resources<<{resources}>>"
    bodies = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Kids[3 0 R]/Count 1>>", f"<<{page}>>".encode()]
    pdf, offsets = bytearray(b"%PDF-1.7\n"), [b"0000000000 65535 f \n"]
    for number, body in enumerate([*bodies, format_stream(content), *objects], 1):
        offsets.append(b"%010d 00000 n \n" % len(pdf))
        pdf += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    trailer = b"trailer<</Size %d/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % (len(offsets), len(pdf))
    return b"%bxref\n0 %d\n%b%b" % (bytes(pdf), len(offsets), b"".join(offsets), trailer)
