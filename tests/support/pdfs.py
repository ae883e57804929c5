"""Builds small PDFs from content streams. A page is 360 x 180 points, which renders to 1000 x 500 pixels."""

import io
import zlib

import numpy as np

from digitlens.images.pdf_syntax import build_pdf, format_stream

PIXELS_PER_POINT = 200 / 72
FONT = "<</Type/Font/Subtype/Type1/BaseFont/{}/Encoding/WinAnsiEncoding{}>>"


def show_text(text, x=20, y=100, size=12, font="Sans", operators=""):
    return f"q BT/{font} {size} Tf {x} {y} Td {operators} <{text.encode('cp1252').hex()}>Tj ET Q\n"


def build_to_unicode(mapping):
    entries = "".join(f"<{ord(drawn):02x}> <{ord(declared):04x}>\n" for drawn, declared in mapping.items())
    header = (
        "/CIDInit/ProcSet findresource begin 12 dict begin begincmap 1 begincodespacerange<00><ff>endcodespacerange"
    )
    return format_stream(f"{header} {len(mapping)} beginbfchar\n{entries}endbfchar endcmap end end".encode())


def build_text_pdf(content, to_unicode=None, image=None, page_entries="", form=""):
    """Return a PDF with the fonts /Sans, /Serif and /Mapped, whose characters `to_unicode` overrides.

    `content` may draw the greyscale `image` as /Image, and the content stream `form` as /Form.
    """
    fonts = {"Sans": ("Helvetica", ""), "Serif": ("Times-Roman", ""), "Mapped": ("Helvetica", "/ToUnicode 5 0 R")}
    resources = "/Font<<" + "".join(f"/{name}{FONT.format(*font)}" for name, font in fonts.items()) + ">>"
    pixels = np.full((1, 1), 255, np.uint8) if image is None else np.asarray(image.convert("L"))
    image_entries = f"/Subtype/Image/Width {pixels.shape[1]}/Height {len(pixels)}/ColorSpace/DeviceGray"
    objects = [
        build_to_unicode(to_unicode or {"A": "A"}),
        format_stream(zlib.compress(pixels.tobytes()), f"{image_entries}/BitsPerComponent 8/Filter/FlateDecode"),
        format_stream(form.encode(), f"/Subtype/Form/BBox[0 0 360 180]/Resources<<{resources}>>"),
    ]
    # The resource dictionary is closed early, so that `page_entries` follow it in the page's dictionary.
    resources += f"/XObject<</Image 6 0 R/Form 7 0 R>>/ExtGState<</Clear<</ca 0>>>>>>{page_entries}/PieceInfo<<"
    return build_pdf((360, 180), content.encode(), resources, objects)


def encrypt_pdf(content, user_password, owner_password="owner"):
    import pypdf

    writer, buffer = pypdf.PdfWriter(clone_from=io.BytesIO(content)), io.BytesIO()
    writer.encrypt(user_password, owner_password, algorithm="RC4-128")
    writer.write(buffer)
    return buffer.getvalue()
