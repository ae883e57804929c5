import numpy as np
import pytest

from digitlens.constraints import find_totals


def list_totals(values, confidence=0.97):
    values = np.array(values, float)
    found_totals = find_totals(values, np.ones(values.shape), np.full(values.shape, confidence))
    return {(found.kind, found.total, found.operands[0], found.operands[-1]) for found in found_totals}


GENERATORS = {
    "uniform": lambda rng, shape: rng.integers(1, 1000, shape),
    "digits": lambda rng, shape: rng.integers(0, 10, shape),
    "sparse": lambda rng, shape: np.where(rng.random(shape) < 0.6, np.nan, rng.geometric(0.1, shape)),
    "round": lambda rng, shape: 50 * rng.integers(0, 8, shape),
    "heavy tail": lambda rng, shape: np.rint(rng.lognormal(5, 2, shape)),
    "smooth": lambda rng, shape: 2990 + rng.integers(-4, 5, shape).cumsum(0),
    "signed": lambda rng, shape: np.rint(rng.normal(0, 300, shape)),
    "multiples": lambda rng, shape: np.outer(np.arange(1, shape[0] + 1), np.arange(1, shape[1] + 1)),
}


@pytest.mark.parametrize("confidence", [0.97, 0.7])
@pytest.mark.parametrize("generator", GENERATORS)
def test_find_totals_grid_without_totals_has_none(generator, confidence):
    rng = np.random.default_rng(0)
    for _ in range(20):
        assert list_totals(GENERATORS[generator](rng, (rng.integers(3, 35), rng.integers(1, 12))), confidence) == set()


def test_find_totals_skips_header_and_other_columns_and_tolerates_misreadings():
    rng = np.random.default_rng(0)
    cells = rng.integers(1, 99, (12, 8))
    grid = np.vstack([1900 + np.arange(8), cells, cells.sum(0), rng.integers(5, 30, 8)])
    grid[3, :3] += [1, 30, -5]
    grid[13, 7] = 50  # a mean or a percentage
    assert list_totals(grid, 0.99) == {("sum", (13, column), (1, column), (12, column)) for column in range(7)}


def test_find_totals_finds_subtotals_their_means_and_row_means():
    rng = np.random.default_rng(0)
    blocks, expected = [], set()
    for count in (5, 5, 6):
        maximum, minimum, start = rng.integers(280, 340, count), rng.integers(180, 230, count), sum(map(len, blocks))
        days = np.column_stack([maximum, minimum, (maximum + minimum) // 2])
        blocks.append(np.vstack([days, days.sum(0), np.rint(days.mean(0))]))
        end = start + count
        expected |= {("mean", (row, 2), (row, 0), (row, 1)) for row in range(start, end)}
        for column in range(3):
            run = (start, column), (end - 1, column)
            expected |= {("sum", (end, column), *run), ("mean", (end + 1, column), *run)}
    assert list_totals(np.vstack(blocks)) == expected


def test_find_totals_finds_totals_of_totals_above_their_operands():
    first, second = np.random.default_rng(0).integers(100, 9999, (2, 3, 2))
    grid = np.vstack([first.sum(0) + second.sum(0), first.sum(0), first, second.sum(0), second])
    assert {(total, start, end) for _, (total, _), (start, _), (end, _) in list_totals(grid)} == {
        (0, 1, 5),
        (1, 2, 4),
        (5, 6, 8),
    }


def test_find_totals_sums_of_rounded_numbers_get_a_tolerance():
    cells = np.random.default_rng(0).uniform(100, 999, (9, 10))
    grid = np.rint(np.vstack([cells, cells.sum(0)]))
    assert [found.tolerance for found in find_totals(grid, np.ones(grid.shape), np.ones(grid.shape))] == [2] * 10


def test_find_totals_finds_the_total_of_a_long_ledger():
    amounts = np.random.default_rng(0).integers(10**7, 10**8, (300, 1))
    assert list_totals(np.vstack([amounts, amounts.sum(0)]), 1) == {("sum", (300, 0), (0, 0), (299, 0))}


def test_find_totals_finds_repeated_sums_although_misreadings_leave_none_exact():
    rng = np.random.default_rng(0)
    blocks = [rng.integers(180, 340, (5, 3)) for _ in range(6)]
    grid = np.vstack([np.vstack([block, block.sum(0) + rng.choice([-20, -7, 2, 5, 30], 3)]) for block in blocks])
    expected = {("sum", (row + 5, k), (row, k), (row + 4, k)) for row in range(0, 36, 6) for k in range(3)}
    assert list_totals(grid, 0.6) == expected
