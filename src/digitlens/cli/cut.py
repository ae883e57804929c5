"""`digitlens cut`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from digitlens.cli.common_options import check_png, parse_size
from digitlens.cli.console import print_status


def cut(
    page: Annotated[Path, Argument(metavar="PAGE", help="An image or PDF of separate characters.")],
    text: Annotated[Path, Argument(metavar="TEXT", help="A text file of its characters, in reading order.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DATA.npz", help="Where to write the data set.")],
    size: Annotated[
        str | None, Option(metavar="WxH", help="Fixed crops at the page's own scale, instead of 28 x 28 like MNIST.")
    ] = None,
    page_number: Annotated[int, Option("--page", min=1, metavar="N", help="Which page of a PDF or TIFF.")] = 1,
    annotate: Annotated[Path | None, Option(metavar="PNG", help="Draw the glyph boxes, even on a mismatch.")] = None,
) -> None:
    """Cut a transcribed page into a data set of characters."""
    from digitlens import datasets, images, storage
    from digitlens.glyphs import extraction

    crop_size = parse_size(size)
    check_png(annotate)
    segmentation = extraction.segment_page(images.frame(page, page_number), extraction.read_transcription(text))
    if annotate:
        storage.write_bytes(annotate, extraction.render_annotation(segmentation), inputs=[page, text])
    samples = extraction.extract_samples(segmentation, crop_size)
    datasets.export(datasets.Dataset.from_splits(str(page), samples), output, inputs=[page, text])
    class_count, line_count = len(set(segmentation.labels)), len(segmentation.lines)
    print_status(f"Wrote {output}: {len(samples):,} glyphs of {class_count} classes, from {line_count} lines.")
