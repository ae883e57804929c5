"""The character classes of newly trained recognisers, and the conventions of their labels.

A label names what is visibly written, from left to right. `digitlens.notation` gives it a meaning afterwards.

- Minus signs, hyphens and en dashes are `-`. An em dash, or a handwritten filler stroke at least as long as a digit
  is tall, is `—`: `—257—`, but `-257` and `4.-`.
- A decimal point is `.` at any height, so a raised point is `.` too. Each leader dot is a `.`.
- Small raised digits are superscripts, whatever they mean: `3,307²`, `$3⁵⁹`, `1.3×10⁻⁴`, `25 m²`. A small raised
  letter or currency sign is labelled as the plain character.
- A fraction set as one glyph or stacked is one of `VULGAR_FRACTIONS`: `16½`. Any other diagonal fraction is a
  superscript numerator, `/` and a plain denominator: `2³/16`. A typed fraction is `16 1/2`.
- `THIN_SPACE` is a gap that is clearly narrower than a word space and separates groups of three digits. Every other
  gap is one plain space, however wide.
- An empty ring, bubble or check box is `○`, a filled or crossed one or a bullet is `●`, and a tick is `✓`. A circled
  digit is the digit alone. Slashed and dotted zeros are `0`; `Ø` is the diameter sign or the letter.
- A currency sign without a class of its own is `¤`.
- Apostrophes and primes are `'`, and double quotation marks and double primes are `"`.
- `|` and `_` are typed characters. Table rules, underlines, stray strokes, mirrored show-through and parts of
  neighbouring lines have no label.
"""

# ruff: noqa: RUF001, RUF002

import string
import unicodedata

from digitlens.notation.symbols import SUPERSCRIPT_DIGITS, THIN_SPACE

VULGAR_FRACTIONS = "½¼¾⅓⅔⅛⅜⅝⅞"
CIRCLED_DIGITS = "⓪①②③④⑤⑥⑦⑧⑨"
ACCENTED_LETTERS = "àáâãäåæçèéêëìíîïñòóôõöøœùúûüßÀÁÄÅÇÈÉÑÓÖÜ"
# Class 0 is the CTC blank. New characters go at the end, so that training can start from existing weights.
ALPHABET = (
    " "
    + string.digits
    + ".,-+/:%"
    + string.ascii_letters
    + "$£€#()=*<>°&'\"?!;[]±@"
    + SUPERSCRIPT_DIGITS
    + "⁻"
    + VULGAR_FRACTIONS
    + "≤≥~×‰"
    + "¥¢₹₩₽₺₪₱₫฿₦₴"
    + "Ø↑↓→←▲▼†‡§|_µ—○●✓"
    + THIN_SPACE
    + ACCENTED_LETTERS
    + "¤"
)

_VARIANTS_BY_LABEL = {
    "-": "−–‐‑‒⁃¬⸗",
    "—": "―",
    "'": "’‘‚′`´ʼ",
    '"': "“”„″«»",
    ".": "·˙∙⋅",
    "...": "…",
    "s": "ſ",
    "r": "ꝛ",
    "fi": "ﬁ",
    "fl": "ﬂ",
    "ff": "ﬀ",
    "/": "⁄∕",
    "*": "∗⁎",
    "~": "∼˜≈",
    "°": "º˚",
    "µ": "μ",
    "Ø": "⌀∅",
    "≤": "⩽≦",
    "≥": "⩾≧",
    "○": "◯☐□",
    "●": "•■☒◉",
    "✓": "✔☑",
    "¤": "₡₲₵₸₭₮₼₾",
    **{str(digit): circled for digit, circled in enumerate(CIRCLED_DIGITS)},
    " ": "\u00a0\t\n\u2002\u2003\u2007",
    THIN_SPACE: "\u202f\u200a",
}
_VARIANT_TABLE = {ord(variant): label for label, variants in _VARIANTS_BY_LABEL.items() for variant in variants}
_CLASSES = frozenset(ALPHABET)


def normalise_label(text: str) -> str | None:
    """Return `text` spelled in `ALPHABET` with single spaces, or None if one of its characters has no class."""
    translated = unicodedata.normalize("NFC", text).translate(_VARIANT_TABLE)
    label = " ".join(filter(None, translated.split(" "))).strip()
    return label if _CLASSES.issuperset(label) else None
