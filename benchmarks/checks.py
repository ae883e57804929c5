"""What checks do to the flags of some pages, and what they add to the time.

    python benchmarks/checks.py IMAGE... [--form FORM.toml]

Without a form the pages are read with `table=True`. Times are CPU seconds on one thread.
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from unittest.mock import patch

from commands import print_row

from digitlens import Reader
from digitlens.forms.checks import apply_checks
from digitlens.forms.reading import FormReader
from digitlens.reader.checks.tables import check_tables


def measure_checks(totals: Counter, function, records: list, *arguments) -> None:
    """Call `function`, which checks `records`, and add its time and effect to `totals`."""
    totals["flagged before"] += sum(record.doubtful for record in records)
    start = time.process_time()
    function(*arguments)
    totals["seconds"] += time.process_time() - start
    totals["values"] += sum(record.doubtful or record.status == "read" for record in records)
    totals["flagged after"] += sum(record.doubtful for record in records)
    totals["confirmed"] += sum(bool(record.confirmed_by) for record in records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--form", type=Path)
    options = parser.parse_args()
    totals, reader = Counter(), Reader(threads=1)
    form_reader = options.form and FormReader(options.form, reader)

    def measure_form(form, values):
        measure_checks(totals, apply_checks, values, form, values)

    def measure_tables(page, page_options):
        cells = [cell for table in page.tables for cell in table.cells]
        measure_checks(totals, check_tables, cells, page, page_options)

    start = time.process_time()
    with (
        patch("digitlens.forms.reading.apply_checks", measure_form),
        patch("digitlens.reader.checks.tables.check_tables", measure_tables),
    ):
        for image in options.images:
            form_reader.read(image) if form_reader else reader.read(image, table=True)
    reading_seconds = time.process_time() - start - totals["seconds"]
    names = ["values", "flagged before", "flagged after", "confirmed"]
    print_row(*map(str.capitalize, names), "Checks, ms a page", "Added time", heading=True)
    milliseconds = round(1000 * totals["seconds"] / len(options.images))
    print_row(*(totals[name] for name in names), milliseconds, f"{totals['seconds'] / reading_seconds:.0%}")


if __name__ == "__main__":
    main()
