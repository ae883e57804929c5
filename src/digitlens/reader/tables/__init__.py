"""Table structure recognition and cell recognition."""

from digitlens.reader.tables.pipeline import find_table_with_columns, find_tables, read_cells, recognise_tables
from digitlens.reader.tables.recognised_table import RecognisedCell, RecognisedTable
from digitlens.reader.tables.structure import TableStructure

__all__ = [
    "RecognisedCell",
    "RecognisedTable",
    "TableStructure",
    "find_table_with_columns",
    "find_tables",
    "read_cells",
    "recognise_tables",
]
