"""The characters and units that occur in and around numbers."""

# ruff: noqa: RUF001

THIN_SPACE = "\u2009"
SUPERSCRIPT_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
VULGAR_FRACTIONS = "½¼¾⅓⅔⅛⅜⅝⅞⅕⅖⅗⅘⅙⅚⅐⅑⅒"
QUALIFIERS = "<>≤≥"
CURRENCY_SIGNS = "$£€¥¢₹₩₽₺₪₱₫฿₦₴₡₲₵₸₭₮₼₾₿¤"
CURRENCY_CODES = frozenset(
    "USD EUR GBP CHF JPY CNY INR CAD AUD NZD SEK NOK DKK PLN CZK BRL MXN ZAR RM Rs".split()  # noqa: SIM905
)
# Unit symbols. Each may take an exponent, and two may form a quotient such as `km/h`.
UNITS = frozenset(
    """
    g kg mg µg t l L ml mL µl dl cl hl m km cm mm µm nm ha mi yd ft lb lbs oz gal s ms min h hr yr K W kW MW GW Wh kWh
    MWh V mV kV A mA Hz kHz MHz GHz dB Pa hPa kPa MPa bar mbar psi mol mmol J kJ kcal ° °C °F kB MB GB TB pcs ppm ppb
    mph rpm k M bn % ‰
    """.split()  # noqa: SIM905
)

_VARIANTS_BY_SYMBOL = {
    "-": "−–‐‑‒﹣－",
    "—": "―",
    "+": "＋",
    "'": "’‘′ʼ",
    ".": "·∙⋅．\u066b",
    ",": "，",
    "/": "⁄∕",
    "*": "∗⁎",
    "%": "％",
    "(": "（",
    ")": "）",
    "°": "º˚",
    "µ": "μ",
    "≤": "⩽≦",
    "≥": "⩾≧",
    " ": "\u2002\u2003\u2007",
    THIN_SPACE: "\u00a0\u202f\u200a\u066c",  # A no-break space between digits groups them too.
    **{
        str(digit): variants
        for digit, variants in enumerate(map("".join, zip("⓪①②③④⑤⑥⑦⑧⑨", "₀₁₂₃₄₅₆₇₈₉", strict=True)))
    },
}
_VARIANT_TABLE = {ord(variant): symbol for symbol, variants in _VARIANTS_BY_SYMBOL.items() for variant in variants}
_SUPERSCRIPT_TABLE = str.maketrans(SUPERSCRIPT_DIGITS + "⁻⁺", "0123456789-+")


def normalise_symbols(text: str) -> str:
    """Replace each typographic variant in `text` with its plain character. The length of `text` is unchanged."""
    return text if text.isascii() else text.translate(_VARIANT_TABLE)


def lower_superscripts(text: str) -> str:
    """Replace the superscript digits and signs in `text` with plain ones."""
    return text.translate(_SUPERSCRIPT_TABLE)
