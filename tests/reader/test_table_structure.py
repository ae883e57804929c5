"""Table structure from exact tokens, as a PDF's text layer gives them, so that recognition plays no part."""

from itertools import pairwise, product

import cv2
import numpy as np
import pytest
from PIL import ImageFont

from digitlens import read
from digitlens.document.records import Box, Token
from digitlens.imageops.token_graph import EdgeOutput, NodeOutput, PageGeometry
from digitlens.notation import is_number
from digitlens.reader.recognised_page import RecognisedPage
from digitlens.reader.tables import TableStructure, find_tables, recognise_tables
from digitlens.reader.tables.boundaries import Axis
from digitlens.reader.tables.partitioning import Votes, cluster_tokens, partition_intervals
from digitlens.reader.tables.predictions import Predictions
from digitlens.reader.tables.uncertainty import find_uncertain_cells
from support.pdfs import build_text_pdf, show_text

FONT, PITCH = ImageFont.load_default(20), 30
GOODS = [
    ["Barley", "147.83", "1,520.78"],
    ["Rice", "71.25", "8,296.81"],
    ["Glass", "518.43", "96.69"],
    ["Maize", "568.01", "7,236.20"],
]


class DigitalPage:
    """Positions are pixels across, and lines down."""

    def __init__(self):
        self.tokens, self.graphics = [], np.full((900, 1200), 255, np.uint8)

    def add_text(self, text, x, line, alignment=0):
        x -= alignment * FONT.getlength(text)
        for word in text.split():
            left, top, right, bottom = FONT.getbbox(word)
            box = Box(round(x + left), round(40 + line * PITCH + top), right - left, bottom - top)
            self.tokens.append(Token(word, 1.0, box, is_number=is_number(word)))
            x += FONT.getlength(f"{word} ")

    def add_rows(self, rows, xs, first_line):
        """Add `rows` with the first column left-aligned and the others right-aligned."""
        for index, row in enumerate(rows):
            for column, (text, x) in enumerate(zip(row, xs, strict=True)):
                self.add_text(text, x, first_line + index, column > 0)

    def add_rule(self, left, first_line, right, last_line):
        cv2.line(self.graphics, (left, round(37 + first_line * PITCH)), (right, round(37 + last_line * PITCH)), 0, 2)

    def find_tables(self):
        return find_tables(RecognisedPage(self.graphics, 0, 0.0, [], self.tokens, self.graphics), recogniser=None)


def get_spans(table):
    return {
        cell.text: (cell.row_span, cell.column_span) for cell in table.cells if cell.row_span * cell.column_span > 1
    }


def test_caption_and_prose_are_outside_the_table():
    page, rows = DigitalPage(), [["Goods", "South", "Coast"], *GOODS]
    page.add_text("In 1998 the firm had 12 shops in all of the towns that are named in", 50, 0)
    page.add_text("the list, and it opened no more of them until the spring of 2004.", 50, 1)
    page.add_text("Table 2. Sales of goods by region", 50, 3)
    page.add_rows(rows, (50, 400, 600), 5)
    page.add_text("Source: the annual accounts of 1999.", 50, 11)
    (table,) = page.find_tables()
    assert (table.rows, table.header_rows, table.caption) == (rows, 1, "Table 2. Sales of goods by region")


def test_underlined_headings_span_their_columns():
    page = DigitalPage()
    body = [[*row, *row[1:]] for row in GOODS]
    for text, left, right in (("Summer season", 200, 420), ("Winter season", 480, 700)):
        page.add_text(text, (left + right) / 2, 0, 0.5)
        page.add_rule(left, 1, right, 1)
    page.add_rows([["Goods", "In", "Out", "In", "Out"], *body], (50, 280, 420, 560, 700), 1)
    (table,) = page.find_tables()
    assert table.rows == [["Goods", "Summer season", "", "Winter season", ""], ["", "In", "Out", "In", "Out"], *body]
    assert table.header_rows == 2
    assert get_spans(table) == {"Goods": (2, 1), "Summer season": (1, 2), "Winter season": (1, 2)}


def test_merged_rows_of_a_ruled_grid():
    page, xs = DigitalPage(), (40, 200, 360, 520)
    page.add_rows([[row[0], "", row[2]] for row in GOODS], (50, 350, 510), 0)
    page.add_text("1349", 280, 0.5, 0.5)
    page.add_text("3021", 280, 2.5, 0.5)
    for x in xs:
        page.add_rule(x, 0, x, 4)
    for line, (left, right) in product(range(5), pairwise(xs)):
        if left != 200 or line % 2 == 0:
            page.add_rule(left, line, right, line)
    (table,) = page.find_tables()
    assert [row[1] for row in table.rows] == ["1349", "", "3021", ""]
    assert get_spans(table) == {"1349": (2, 1), "3021": (2, 1)}


def test_description_lines_join_their_row_and_lose_no_number():
    page = DigitalPage()
    page.add_rows([["Goods", "Price", "Amount"]], (50, 650, 800), 0)
    for index, row in enumerate(GOODS):
        page.add_rows([row], (50, 650, 800), 1 + 2 * index)
        page.add_text("packed by hand and sent by road", 50, 1.85 + 2 * index)
    (table,) = page.find_tables()
    assert table.rows[1:] == [[f"{name} packed by hand and sent by road", *values] for name, *values in GOODS]


def test_section_rows_stay_in_one_table():
    page = DigitalPage()
    rows = [["Goods", "South", "Coast"], ["In store", "", ""], *GOODS, ["On order", "", ""], *GOODS]
    page.add_rows(rows, (50, 400, 600), 0)
    assert [table.rows for table in page.find_tables()] == [rows]


@pytest.mark.parametrize("gap", [1, 2])
def test_sections_that_are_far_apart_stay_in_one_table(gap):
    page, header = DigitalPage(), [["Goods", "South", "Coast"]]
    parts = [header, [["Male", "", ""]], GOODS, [["Female", "", ""]], GOODS]
    for part, first_line in zip(parts, (0, 1.5, 3, 7 + gap, 8 + 1.5 * gap), strict=True):
        page.add_rows(part, (50, 400, 600), first_line)
    assert [table.rows for table in page.find_tables()] == [[row for part in parts for row in part]]


def test_dash_that_ends_a_line_of_a_heading_is_no_minus_sign():
    rows = [["Kind of", "Less than", "5,000-"], ["goods", "5,000", "9,999"], *GOODS]
    content = "".join(
        show_text(text, 20 + 70 * column, 160 - 12 * index - 6 * (index > 1), 10)
        for index, row in enumerate(rows)
        for column, text in enumerate(row)
    )
    (page,) = read(build_text_pdf(f"{content} 15 142 m 210 142 l S"), table=True)
    headings = [" ".join(column).strip() for column in zip(*page.tables[0].rows[: -len(GOODS)], strict=True)]
    assert headings == ["Kind of goods", "Less than 5,000", "5,000- 9,999"]
    assert not any(number.text.startswith("-") for number in page.numbers)


def test_number_centred_on_a_row_edge_flags_the_empty_cell_beyond_it():
    page = DigitalPage()
    page.add_rows([["12", "34"], ["56", ""], ["78", ""]], (50, 200), 0)
    page.add_text("90", 200, 1.45, 1)

    class FixedStructure:
        def predict_structures(self, view):
            return [
                TableStructure(np.array([0, 120, 240]) * view.warp.scale, np.arange(37, 130, PITCH) * view.warp.scale)
            ]

    recognised = RecognisedPage(page.graphics, 0, 0.0, [], page.tokens, page.graphics)
    (table,) = recognise_tables(recognised, None, FixedStructure())
    assert [(cell.row, cell.column) for cell in table.to_table().cells if cell.doubtful] == [(1, 1), (2, 1)]


def test_square_brackets_around_a_value_are_its_footnote():
    page = DigitalPage()
    page.add_rows(GOODS, (50, 400, 600), 0)
    value = page.tokens[4]
    page.add_text("[", value.box.left - 1, 1, 1)
    page.add_text("]", value.box.right + 1, 1)
    cell = page.find_tables()[0].cells[4]
    assert (cell.text, cell.footnote) == ("71.25", "[]")


@pytest.mark.parametrize(
    ("xs", "first_line"), [((50, 250, 380), 7), ((700, 900, 1030), 0)], ids=["stacked", "adjacent"]
)
def test_two_tables_are_separate(xs, first_line):
    page, first, second = (
        DigitalPage(),
        [["Imports", "South", "Coast"], *GOODS],
        [["Exports", "West", "East"], *GOODS[::-1]],
    )
    page.add_rows(first, (50, 250, 380), 0)
    page.add_rows(second, xs, first_line)
    assert [table.rows for table in page.find_tables()] == [first, second]


def test_sparse_last_column_is_kept():
    page = DigitalPage()
    rows = [[*row, "35" if index == 5 else ""] for index, row in enumerate(GOODS * 2)]
    page.add_rows(rows, (50, 250, 380, 470), 0)
    assert [table.rows for table in page.find_tables()] == [rows]


@pytest.mark.parametrize("seed", range(20))
def test_partition_is_as_good_as_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    positions = rng.permutation(7).astype(float)
    votes = Votes(rng.integers(0, 7, 25), rng.integers(0, 7, 25), rng.uniform(-0.5, 0.5, 25))

    def compute_score(groups):
        return votes.weights[groups[votes.first] == groups[votes.second]].sum() - 0.35 * groups.max()

    candidates = (np.cumsum([0, *cuts])[positions.astype(int)] for cuts in product((0, 1), repeat=6))
    assert compute_score(partition_intervals(positions, positions, votes)) == pytest.approx(
        max(map(compute_score, candidates))
    )


@pytest.mark.parametrize(("probability", "expected"), [(0.02, set()), (0.4, {(0, 1)})])
def test_values_that_a_narrow_vote_puts_in_another_column_are_uncertain(probability, expected):
    boxes = np.array([(4, 0, 6, 1), (1, 2, 3, 3), (1, 4, 3, 5)], float)
    no_lines = np.zeros((30, 30), bool)
    page = PageGeometry(["12", "34", "56"], boxes, np.ones(3, bool), np.ones(3), no_lines, no_lines)
    nodes, edges = np.zeros((3, len(NodeOutput))), np.zeros((3, 2, len(EdgeOutput)))
    nodes[:, NodeOutput.IN_TABLE] = 1
    edges[..., EdgeOutput.SAME_COLUMN] = [(probability, probability), (probability, 1), (probability, 1)]
    predictions = Predictions(page, Axis.from_page(page), np.array([(1, 2), (0, 2), (0, 1)]), nodes, edges)
    structure = TableStructure(np.array([0, 3.5, 7]), np.array([0, 1.5, 3.5, 5.5]))
    assert find_uncertain_cells(predictions, np.ones(3, bool), structure) == expected


def test_one_wrong_vote_does_not_join_two_clusters():
    inside = [(a, b, 0.5) for start in (0, 3) for a, b in pairwise(range(start, start + 3))]
    first, second, weights = map(np.array, zip(*inside, (0, 3, 0.3), (1, 4, -0.5), (2, 5, -0.5), strict=True))
    labels = cluster_tokens(6, Votes(first, second, weights))
    assert (labels[:, None] == labels).tolist() == [[a // 3 == b // 3 for b in range(6)] for a in range(6)]
