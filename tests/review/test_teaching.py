"""Teaching from a review, end to end."""

import random

import pytest
from PIL import Image, ImageDraw, ImageFont

from support.review import get_cell_box, list_grid_texts
from support.server import encode_images, render_ruled_table, run_server, wait_until

REVIEWED_ROW_COUNT = 10


def render_sheet(rows):
    """Render `rows` in a hand whose 7 is upside down."""
    image, font = render_ruled_table([[""] * len(row) for row in rows]), ImageFont.load_default(28)
    for row, texts in enumerate(rows):
        for column, text in enumerate(texts):
            box = get_cell_box(row, column)
            for index, digit in enumerate(text):
                glyph = Image.new("L", (18, 32), 255)
                ImageDraw.Draw(glyph).text((9, 16), digit, 0, font, "mm")
                image.paste(glyph.rotate(180 * (digit == "7")), (box.left + 20 + 18 * index, box.top + 12))
    return image


def generate_number(rng):
    digits = rng.choices("12345689", k=4)
    digits.insert(rng.randrange(1, 4), "7")
    return "".join(digits)


@pytest.mark.slow
def test_teaching_on_40_reviewed_values_improves_the_rest_of_the_document(tmp_path):
    pytest.importorskip("torch")
    rng = random.Random(0)
    rows = [[generate_number(rng) for _ in range(4)] for _ in range(REVIEWED_ROW_COUNT + 5)]

    with run_server(tmp_path) as client:

        def count_correct_unreviewed_values():
            read_rows = list_grid_texts({"items": client.wait_for_items(1)})
            pairs = zip(read_rows[REVIEWED_ROW_COUNT:], rows[REVIEWED_ROW_COUNT:], strict=True)
            return sum(read == written for pair in pairs for read, written in zip(*pair, strict=True))

        client.post("/api/uploads", files={"file": encode_images(render_sheet(rows))}, data={"table": True})
        count_before = count_correct_unreviewed_values()
        decisions = [
            {"box": item["box"], "text": rows[item["cell"][1]][item["cell"][2]]}
            for item in client.wait_for_items(1)[: 4 * REVIEWED_ROW_COUNT]
        ]
        client.post("/api/pages/1/decisions/batch", json=decisions).raise_for_status()
        client.post("/api/teaching?steps=40").raise_for_status()
        wait_until(lambda: not client.get("/api/workspace").json()["teaching"]["running"], interval_seconds=1)
        wait_until(lambda: not client.get("/api/workspace").json()["totals"]["pending"])
        teaching = client.get("/api/workspace").json()["teaching"]
        assert teaching["outcome"]["adopted"], teaching
        assert count_before <= 10
        assert count_correct_unreviewed_values() >= 17  # of 20
