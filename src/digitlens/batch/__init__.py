"""Reading many files in parallel, with results in input order and a Failure for each unreadable input.

`digitlens.batch.archive` adds resumable runs, and `digitlens.batch.journal` opens the results that such a run stores.
"""

from digitlens.batch.options import ReadOptions
from digitlens.batch.reading import read_files

__all__ = ["ReadOptions", "read_files"]
