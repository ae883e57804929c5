"""Single characters: segmentation by connected components, and normalisation to a classifier's input format."""

from digitlens.glyphs.classifier import GlyphClassifier, predict_class_probabilities
from digitlens.glyphs.foreground import extract_foreground
from digitlens.glyphs.normalisation import MNIST_NORMALISER, GlyphNormaliser
from digitlens.glyphs.segmentation import Glyph, estimate_text_height, find_components, find_glyphs, find_lines

__all__ = [
    "MNIST_NORMALISER",
    "Glyph",
    "GlyphClassifier",
    "GlyphNormaliser",
    "estimate_text_height",
    "extract_foreground",
    "find_components",
    "find_glyphs",
    "find_lines",
    "predict_class_probabilities",
]
