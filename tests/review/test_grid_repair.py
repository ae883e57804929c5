"""Repairing a table's grid through the API."""

import csv
import json
import random
from dataclasses import replace

import pytest

from digitlens.corrections.grids import list_grids
from digitlens.document.records import Box, Value
from digitlens.reader.layout.orientation import unrotate_box
from digitlens.review.lattice import Lattice
from support.review import CELL_HEIGHT, build_table_page, create_table_run, get_cell_box, list_grid_texts
from support.server import GRID, attach_form, create_run, render_ruled_table, run_server


def repair_grid(client, kind, row, column=0, **operation):
    """Apply an operation at the cell that is now in `row` and `column`, and return the page."""
    box = next(item["box"] for item in client.wait_for_items(1) if item.get("cell") == [0, row, column])
    return client.post("/api/pages/1/grid", json={"kind": kind, "cell": box, **operation}).raise_for_status().json()


def export_grid(client):
    return list(csv.reader(client.export_results(format="csv", layout="grid").decode().splitlines()))


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    with run_server(create_table_run(tmp_path_factory.mktemp("run"), build_table_page(lost_row=3))) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """A client of a run whose reading of GRID lacks row 3. Its actions are undone afterwards."""
    yield shared_client
    while shared_client.delete("/api/pages/1/decisions/last").is_success:
        pass


@pytest.mark.parametrize(
    ("kind", "row", "operation"),
    [
        ("split", 2, {}),
        ("insert", 2, {}),
        ("insert", 3, {"side": "before"}),
        ("insert_at", 0, {"target": [200, 214, 50, 24]}),
    ],
)
def test_lost_row_is_restored_and_read(client, kind, row, operation):
    assert list_grid_texts(repair_grid(client, kind, row, **operation)) == GRID
    assert export_grid(client) == GRID
    assert client.export_results().decode().splitlines() == [" ".join(row) for row in GRID]


def test_corrections_stay_through_split_undo_and_redo(client):
    items = client.wait_for_items(1)
    client.add_decision(1, items[0], "1")
    client.add_decision(1, items[8], GRID[2][0])
    client.add_decision(1, items[9], "7 8")
    expected_rows = [row[:] for row in GRID]
    expected_rows[0][0], expected_rows[2][1], expected_rows[3][1] = "1", "7", "8"
    assert list_grid_texts(repair_grid(client, "split", 2)) == expected_rows
    undone = client.delete("/api/pages/1/decisions/last").json()
    assert (undone["description"], len(list_grid_texts(undone))) == ("split a row", 5)
    assert list_grid_texts(client.post("/api/pages/1/decisions/redo").json()) == expected_rows


def test_deleted_column_leaves_every_export(client):
    expected_rows = [[row[0], *row[2:]] for index, row in enumerate(GRID) if index != 3]
    assert list_grid_texts(repair_grid(client, "delete", 0, 1, axis="column")) == expected_rows
    assert client.export_results().decode().splitlines() == [" ".join(row) for row in expected_rows]


def test_merged_columns_keep_both_corrections_and_split_again(client):
    for item, text in zip(client.wait_for_items(1), ["1", "2"], strict=False):
        client.add_decision(1, item, text)
    assert list_grid_texts(repair_grid(client, "merge", 0, axis="column"))[0] == ["1 2", *GRID[0][2:]]
    assert list_grid_texts(repair_grid(client, "split", 0, axis="column"))[:2] == [["1", "2", *GRID[0][2:]], GRID[1]]


def test_moved_boundary_reads_its_cells_again(client):
    rows = list_grid_texts(repair_grid(client, "move", 2, side="before", offset=CELL_HEIGHT))
    assert rows[2] == GRID[3]


def test_header_rows_follow_inserted_and_deleted_rows(client):
    def count_header_rows():
        return json.loads(client.export_results(format="jsonl"))["tables"][0]["header_rows"]

    counts = []
    for kind, row in [("header", 1), ("insert", 0), ("delete", 0), ("header", 1)]:
        repair_grid(client, kind, row)
        counts.append(count_header_rows())
    assert counts == [2, 3, 2, 1]


@pytest.mark.parametrize(
    ("operation", "expected_detail"),
    [
        ({"kind": "merge", "side": "before"}, "no adjacent row"),
        ({"kind": "move", "offset": -500}, "not enough space"),
        ({"kind": "insert_at"}, "needs a target"),
        ({"kind": "split", "cell": [1, 2, 3, 4]}, "the table has changed"),
    ],
)
def test_impossible_operation_is_refused(client, operation, expected_detail):
    response = client.post("/api/pages/1/grid", json={"cell": get_cell_box(0, 0)} | operation)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]
    assert not client.get("/api/pages/1").json().get("can_undo")


def test_grid_edit_survives_a_rerun_and_takes_its_other_cells(tmp_path):
    with run_server(create_table_run(tmp_path, build_table_page(lost_row=3))) as client:
        repair_grid(client, "split", 2)
        client.add_decision(1, client.wait_for_items(1)[12], "12")
    reread_rows = [["999", *GRID[0][1:]], *GRID[1:]]
    reread_page = build_table_page(reread_rows, lost_row=3)
    for cell in reread_page.tables[0].cells:
        cell.box = cell.box._replace(left=cell.box.left + 3, top=cell.box.top - 2)
    with run_server(create_table_run(tmp_path, reread_page, settings="other")) as client:
        assert export_grid(client) == [*reread_rows[:3], ["12", *GRID[3][1:]], *GRID[4:]]


def test_row_is_restored_on_a_rotated_page(tmp_path):
    page = build_table_page(lost_row=3)
    for part in (*page.numbers, *page.tables, *page.tables[0].cells):
        part.box = unrotate_box(part.box, 1, page.height, page.width)
    page = replace(page, width=page.height, height=page.width, rotation=90)
    with run_server(create_run(tmp_path, images={"a": render_ruled_table().rotate(90, expand=True)}, a=page)) as client:
        assert list_grid_texts(repair_grid(client, "insert", 2)) == GRID


def test_restored_row_of_a_form_gets_its_kind_and_clears_the_failed_sum(tmp_path):
    rows = [["12", "40"], ["25", "31"], ["37", "26"], ["74", "97"]]
    table = {"name": "days", "row_pattern": "day+ total", "columns": [{"name": "in"}, {"name": "out"}]}
    definition = {"tables": [table], "checks": [{"kind": "sum", "table": "days", "rows": "day", "total_row": "total"}]}
    page = build_table_page(rows, lost_row=2)
    for cell in page.tables.pop().cells:
        position = {"table": "days", "row": cell.row + 1, "row_kind": "total" if cell.row == 2 else "day"}
        page.values.append(Value(["in", "out"][cell.column], cell.text, cell.box, 0.999, "read", **position))
    with attach_form(tmp_path, definition, page):
        create_table_run(tmp_path, page, rows)
    with run_server(tmp_path) as client:
        assert any(item.get("failed_checks") for item in client.wait_for_items(1))
        detail = repair_grid(client, "split", 1)
        refusal = client.post("/api/pages/1/grid", json={"kind": "split", "axis": "column", "cell": get_cell_box(0, 0)})
    assert list_grid_texts(detail) == rows
    assert [item["row_kind"] for item in detail["items"][::2]] == ["day", "day", "day", "total"]
    assert not any(item.get("failed_checks") for item in detail["items"])
    assert "the form file defines" in refusal.json()["detail"]


@pytest.mark.parametrize("seed", range(60))
def test_every_operation_leaves_a_full_grid_with_whole_spans(seed):
    rng, page = random.Random(seed), build_table_page()
    cells = page.tables[0].cells
    for cell in (cells[1], cells[4], cells[5]):
        cell.text = ""
    cells[0].row_span, cells[0].column_span = 2, 2
    cells[0].box = Box.from_boxes([cells[0].box, cells[5].box])
    axis, page_box = rng.choice(["row", "column"]), Box(-200, -200, 1200, 1200)
    lattice = Lattice(list_grids(page)[0], axis, 0, page_box)
    index, original_count = rng.randrange(3), lattice.band_count
    count_change, operate = rng.choice(
        [
            (1, lattice.insert_band),
            (1, lambda index: lattice.split_band(index, 0.5)),
            (-1, lattice.merge_bands),
            (-1, lattice.delete_band),
            (0, lambda index: lattice.move_boundary(index, 9)),
        ]
    )
    operate(index)
    result = list(lattice.iterate_cells())
    covered = [
        (cell.row + row, cell.column + column)
        for cell in result
        for row in range(cell.span[0])
        for column in range(cell.span[1])
    ]
    assert sorted(covered) == [(cell.row, cell.column) for cell in result]
    assert 1 + max(getattr(cell, axis) for cell in result) == original_count + count_change
    (spanning_cell,) = [cell for cell in result if max(cell.span) > 1]
    assert spanning_cell.span[axis == "row"] == 2  # The span across the other axis is unchanged.
