"""Renders a given or random text in one of the styles."""

from collections.abc import Iterable
from pathlib import Path

from digitlens.synthesis import fonts, handwriting, printing, segments, texts
from digitlens.synthesis.config import STYLE_WEIGHTS
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.glyph_sets import GlyphSets, Strokes
from digitlens.synthesis.lexicon import Lexicon
from digitlens.synthesis.rendered_text import RenderedText

__all__ = ["Scribe"]


class Scribe:
    """A text renderer with its fonts, glyph sets and words.

    Without `glyph_directory`, handwriting uses spline templates only. Without `word_list` (UTF-8, one word a line),
    words come from the system dictionaries.
    """

    def __init__(
        self,
        glyph_directory: Path | None = None,
        font_directories: Iterable[Path] = fonts.SYSTEM_FONT_DIRECTORIES,
        word_list: Path | None = None,
    ) -> None:
        font_directories = list(font_directories)
        self.glyph_sets = GlyphSets(glyph_directory) if glyph_directory else None
        self.lexicon = Lexicon(word_list)
        self.print_families = fonts.find_families(fonts.PRINT_FAMILIES, font_directories)
        self.script_families = fonts.find_families(fonts.SCRIPT_FAMILIES, font_directories)
        self.document_families = fonts.find_families(fonts.DOCUMENT_FAMILIES, font_directories)

    def render_text(self, rng: Dice, style: str, text: str | None = None) -> RenderedText:
        """Render `text`, or a random text that suits `style`. Characters that the style lacks are omitted."""
        match style:
            case "hand":
                return self._render_handwriting(rng, text or texts.sample_phrase(rng, True, 0.03))
            case "script":
                text = text or (
                    self.lexicon.sample_label(rng) if rng.bernoulli(0.3) else texts.sample_phrase(rng, True, 0.2)
                )
                return printing.render_script(rng, rng.choice(rng.choice(self.script_families)), text)
            case "type":
                return self.render_type(rng, text or texts.sample_phrase(rng, False, 0.2))
            case "thermal":
                font = rng.choice(rng.choice(self.print_families))
                return printing.render_thermal(rng, font, text or texts.sample_receipt_text(rng))
            case "dot-matrix":
                return printing.render_dot_matrix(rng, text or texts.sample_number(rng))
            case "segments":
                return segments.render_segment_text(rng, text or texts.sample_meter_reading(rng))
        raise ValueError(f"style must be one of {', '.join(STYLE_WEIGHTS)}, got {style!r}")

    def render_type(self, rng: Dice, text: str, clean: bool = False) -> RenderedText:
        """Render `text` as type. A `clean` rendering is undistorted, and mostly in a document font."""
        families = self.document_families if rng.bernoulli(0.7 if clean else 0.12) else self.print_families
        fallback_fonts = [] if text.isascii() else [rng.choice(rng.choice(self.document_families)) for _ in range(5)]
        return printing.render_type(rng, rng.choice(rng.choice(families)), text, fallback_fonts, clean)

    def _render_handwriting(self, rng: Dice, text: str) -> RenderedText:
        sets, templates = self.glyph_sets, handwriting.create_template_source(rng)
        kept = [
            c for c in text if c in handwriting.TEMPLATE_CHARACTERS or c == " " or (sets and c in sets.nist.indices)
        ]
        text = " ".join("".join(kept).split()) or texts.sample_number(rng)
        if sets is None:
            return handwriting.render_handwriting(rng, text, templates)
        source_weights: dict[handwriting.GlyphSource, float] = {
            templates: 50,
            sets.pendigits.sample_strokes: 18,
            sets.mnist.sample_strokes: 20,
            sets.swiss.sample_strokes: 16,
            sets.nist.sample_strokes: 5,
            sets.optdigits.sample_strokes: 3,
            sets.semeion.sample_strokes: 3,
        }
        main_source = rng.weighted_choice(source_weights)

        def sample_strokes(rng: Dice, character: str) -> Strokes:
            if character.isdigit():
                return (main_source if rng.bernoulli(0.6) else rng.weighted_choice(source_weights))(rng, character)
            return (sets.nist.sample_strokes if character in sets.nist.indices else templates)(rng, character)

        # Strokes give all glyphs of a line the same width, which a single digit does not need.
        stroke_weight = 76 if len(text) > 1 else 24
        images = rng.weighted_choice(
            {None: stroke_weight, sets.mnist: 16, sets.swiss: 5, sets.nist: 2, sets.optdigits: 1}
        )
        return handwriting.render_handwriting(rng, text, sample_strokes, images)
