"""Print the CPU time and the tables of each PDF as a JSON line: pdf_table_engines.py ENGINE PDF...

pdf_tables.py runs this with the Python of the engine's own environment.
"""

import json
import sys
import time
import warnings


def load_engine(name):
    """Return a function from a PDF's path to its tables, each a list of rows of text."""
    library, _, mode = name.partition(" ")
    if library == "digitlens":
        import cv2

        import digitlens

        cv2.setNumThreads(1)
        reader = digitlens.Reader(threads=1)
        return lambda path: [table.rows for page in reader.read(path, table=True) for table in page.tables]
    if library == "camelot":
        import camelot

        return lambda path: [table.data for table in camelot.read_pdf(path, pages="all", flavor=mode)]
    import pdfplumber

    def extract_tables(path):
        settings = {"vertical_strategy": mode, "horizontal_strategy": mode}
        with pdfplumber.open(path) as document:
            return [table for page in document.pages for table in page.extract_tables(settings)]

    return extract_tables


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    extract, paths = load_engine(sys.argv[1]), sys.argv[2:]
    extract(paths[0])  # Imports and one-time initialisation are not timed.
    for path in paths:
        start = time.process_time()
        try:
            tables = extract(path)
        except Exception as error:  # A failure counts as a page without tables.
            print(path, repr(error), file=sys.stderr)
            tables = []
        print(json.dumps({"seconds": time.process_time() - start, "tables": tables}))
