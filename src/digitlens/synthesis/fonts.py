"""Font discovery and cached glyph rasterisation."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from digitlens.synthesis.rendered_text import DIGIT_HEIGHT, crop_to_foreground

SYSTEM_FONT_DIRECTORIES = (Path("/usr/share/fonts"), Path("/usr/share/texmf/fonts"))

# File name patterns, one a family; a repeat samples that family more often. Fonts are listed rather than
# discovered because some map digits to pictograms.
PRINT_FAMILIES = """
    DejaVuSans.ttf DejaVuSans[-C]* DejaVuSansMono* DejaVuSerif* LiberationSans* LiberationSans-Regular*
    LiberationSerif* LiberationSerif-Regular* LiberationMono* FreeSans* FreeSerif* FreeMono* NimbusSans-*
    NimbusSansNarrow* NimbusRoman* NimbusMonoPS* C059* C059-Roman* P052* URWBookman* URWGothic* texgyreheros*
    texgyreschola* cmunrm* cmunrm* cmunrm* cmunrm* cmunb[xm]* cmunss* cmuntt* cmunti* cmunorm* Carlito* Caladea*
    OpenSans* Roboto-[RMBL]* RobotoCondensed* Lato-[RBML]* OldStandard* OldStandard-Regular* EBGaramond12-[RI]*
    LinLibertine_R* LinBiolinum_R* Courier?Prime* Inconsolata* Hack* Anonymous* OCRA.* OCRB.* GNUTypewriter*
    DotGothic16* B612* BebasNeue-[RB]* YanoneKaffeesatz-[RBM]* LeagueSpartan-[RBM]* PT[SFMN]* routed-gothic*
    Century-Cat* GoudyBook* Vollkorn-[RBM]* Quicksand* Jura* Play-* Oxygen* 3270* Go-* Andika* GFSDidot*
""".split()  # noqa: SIM905
SCRIPT_FAMILIES = """
    ComicNeue* dkg* Breip* BecauseWe* DancingScript* Ecolier-court* Humor-Sans* Kristi* Rufscript* Delphine*
    SteveHand* TomsonTalks* KaushanScript* LeckerliOne* KleeOne* YuseiMagic* setofont.* kiloji.* Purisa* Chilanka*
    NanumPen* NanumBrush* NanumBarunpen* Domestic_Manners* Z003*
""".split()  # noqa: SIM905
# Families of office documents and reports, which are also the fallback for characters that another font lacks.
DOCUMENT_FAMILIES = """
    LiberationSans-* LiberationSans-* LiberationSansNarrow* LiberationSerif* LiberationSerif* DejaVuSans.ttf
    DejaVuSans.ttf DejaVuSans[-C]* DejaVuSerif.ttf DejaVuSerif* DejaVuSansMono* Carlito* Caladea* NimbusSans-*
    NimbusRoman* FreeSans* FreeSerif* OpenSans-[RB]* P052*
""".split()  # noqa: SIM905
_ASCII_ONLY_FONTS = ("Humor-Sans",)  # These map other characters to pictograms.
_ITALIC_PATTERN = re.compile("Ita|Oblique|italic")


class Glyph(NamedTuple):
    """A rasterised character. `left` and `top` are offsets from its origin on the baseline, in pixels."""

    ink: np.ndarray
    left: float
    top: float
    advance: float


class Font:
    """One face, scaled so that its digits are `DIGIT_HEIGHT` pixels tall. A `path` of None is Pillow's default font."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._glyphs: dict[tuple[str, int], Glyph] = {}
        self._faces: dict[int, ImageFont.FreeTypeFont] = {}
        self._coverage: dict[str, bool] = {}

    def _load_face(self, size: float) -> ImageFont.FreeTypeFont:
        face = ImageFont.truetype(self.path, size) if self.path else ImageFont.load_default(size)
        assert isinstance(face, ImageFont.FreeTypeFont)
        return face

    def _get_face(self, height: int) -> ImageFont.FreeTypeFont:
        if height not in self._faces:
            self._faces[height] = self._load_face(100 * height / -self._load_face(100).getbbox("8", anchor="ls")[1])
        return self._faces[height]

    @cached_property
    def is_upper_case_only(self) -> bool:
        """Whether the font draws lower-case letters as capitals."""
        return len(self.get_glyph("n").ink) > 0.9 * len(self.get_glyph("N").ink)

    def has_glyph(self, character: str) -> bool:
        """Return False if `character` is drawn blank, as the missing-glyph box or without its accent."""
        if not character.isascii() and self.path and self.path.name.startswith(_ASCII_ONLY_FONTS):
            return False
        if character not in self._coverage:
            substitutes = {"\uffff", unicodedata.normalize("NFD", character)[0]} - {character}
            ink = self.get_glyph(character).ink
            is_substituted = any(np.array_equal(ink, self.get_glyph(other).ink) for other in substitutes)
            self._coverage[character] = bool(ink.any()) and not is_substituted
        return self._coverage[character]

    def get_glyph(self, character: str, dot_rows: int = 0) -> Glyph:
        """Rasterise `character`; with `dot_rows`, as a 1-bit printer with that many dots per digit height would."""
        if (character, dot_rows) not in self._glyphs:
            height = dot_rows or DIGIT_HEIGHT
            face, image = self._get_face(height), Image.new("L", (4 * height, 3 * height))
            draw = ImageDraw.Draw(image)
            draw.fontmode = "1" if dot_rows else "L"
            draw.text((height, 2 * height), character, 255, face, anchor="ls")
            ink, left, top = crop_to_foreground(np.asarray(image))
            scale = DIGIT_HEIGHT / height
            ink = cv2.resize(ink, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
            metrics = (left - height) * scale, (top - 2 * height) * scale, face.getlength(character) * scale
            self._glyphs[character, dot_rows] = Glyph(ink, *metrics)
        return self._glyphs[character, dot_rows]


@cache
def _get_font(path: Path) -> Font:
    return Font(path)


def find_families(patterns: Iterable[str], directories: Iterable[Path]) -> list[list[Font]]:
    """Return the fonts in `directories` for each of the file name `patterns`, or else Pillow's default font."""
    paths = sorted(path for directory in directories for path in directory.rglob("*.[ot]tf"))
    families = [[_get_font(path) for path in paths if fnmatchcase(path.name, pattern)] for pattern in patterns]
    # Upright faces are repeated, because half of a family's faces are italic but little print is.
    families = [
        fonts + [font for font in fonts if not _ITALIC_PATTERN.search(str(font.path))] * 3 for fonts in families
    ]
    return [family for family in families if family] or [[Font(None)]]
