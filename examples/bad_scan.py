"""Cut a 75 dpi sheet of digits into 6 x 7 pixel glyphs, and compare five classifiers on them.

    python examples/bad_scan.py [DIRECTORY [PAGE TEXT]]

The study's own sheet is page1.png, with sequence.dat, in github.com/dario-marvin/MachineLearningDigits.
Without PAGE and TEXT, a sheet like it is drawn.
"""

import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from digitlens import compare, datasets, images
from digitlens.glyphs import extraction


def render_sheet():
    """Return 65 lines of 66 random digits, printed at 300 dpi and scanned, with noise, at 75."""
    rng = np.random.default_rng(0)
    lines = rng.integers(0, 10, (65, 66)).astype(str).tolist()
    page, font = Image.new("L", (2300, 3100), 220), ImageFont.load_default(36)
    for row, line in enumerate(lines):
        for column, digit in enumerate(line):
            ImageDraw.Draw(page).text((60 + 33 * column, 60 + 45 * row), digit, 20, font)
    scan = np.array(page.filter(ImageFilter.GaussianBlur(1.5)).reduce(4))
    return (scan + rng.normal(0, 3, scan.shape)).clip(0, 255).astype(np.uint8), lines


output_directory = sys.argv[1] if len(sys.argv) > 1 else "bad-scan"
page, transcription = (sys.argv[2], extraction.read_transcription(sys.argv[3])) if sys.argv[2:] else render_sheet()

glyphs = extraction.extract_samples(extraction.segment_page(images.frame(page), transcription), size=(6, 7))
data = datasets.split_dataset(datasets.Dataset.from_splits("the sheet", glyphs), test_size=1000, split="ordered")
report = compare(data, ["tree", "knn", "lda", "gnb", "svm"], curves=True)
print(f"{len(glyphs):,} glyphs\n{report}")
print(f"The report is {report.write(output_directory)}")
