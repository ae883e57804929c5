"""Decoding of files, bytes, Pillow images and arrays into 8-bit pixels in display orientation."""

from digitlens.images.directories import ANNOTATED_SUFFIX, SUFFIXES, find_images
from digitlens.images.documents import Document, PageImage, Source, frame, frames, read_stream
from digitlens.images.greyscale import convert_to_greyscale
from digitlens.images.limits import MAX_PAGES, MAX_PIXELS, MAX_STREAM_BYTES

__all__ = [
    "ANNOTATED_SUFFIX",
    "MAX_PAGES",
    "MAX_PIXELS",
    "MAX_STREAM_BYTES",
    "SUFFIXES",
    "Document",
    "PageImage",
    "Source",
    "convert_to_greyscale",
    "find_images",
    "frame",
    "frames",
    "read_stream",
]
