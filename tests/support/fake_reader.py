"""A fake reader for testing batch runs. `python -m support.fake_reader` is the `digitlens` command with this reader.

The text that it reads is the grey level of a page's first pixel. Some levels trigger special behaviour. Every load and
read is appended, with the process ID, to the file that $READ_LOG names.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from digitlens.document.records import Box, Line, Page, Token
from digitlens.errors import UsageError
from support.records import build_table

# BLOCKS waits until a file named "unblock" exists beside $READ_LOG.
DOUBTFUL, RAISES, CRASHES, BLOCKS, HAS_TABLE, ECHOES_OPTIONS = range(200, 206)


def log_event(event):
    with Path(os.environ["READ_LOG"]).open("a") as file:
        file.write(f"{event} {os.getpid()}\n")


class FakeReader:
    """Appends the content of the `model` file to every text."""

    def __init__(self, model, threads):
        self.suffix = model.read_text() if model else ""
        log_event("load")

    def read_page(self, frame, *, words, pattern, region, **options):
        if pattern == "(":
            raise UsageError("a bad pattern")
        level = int(frame.pixels.flat[0])
        if frame.source != "<image>":
            log_event(level)
        if level == RAISES:
            raise ZeroDivisionError
        if level == CRASHES:
            os.kill(os.getpid(), signal.SIGKILL)
        while level == BLOCKS and not Path(os.environ["READ_LOG"]).with_name("unblock").exists():
            time.sleep(0.01)
        box = region or Box(1, 2, 5, 4)
        tokens = [Token(f"{level}{self.suffix}", 1 - level / 1000, box, flags=("faint",) if level == DOUBTFUL else ())]
        tokens += [Token("mm", 0.9, box, is_number=False)] * bool(words)
        page = Page(frame.source, frame.page, *frame.pixels.shape[1::-1], lines=[Line(tokens)], with_words=bool(words))
        if level == HAS_TABLE:
            page.tables = [build_table([["Day", "Rain"], [str(frame.page), "0.5"]], header_rows=1)]
        if level == ECHOES_OPTIONS:
            tokens[0].text = json.dumps(options | {"words": words})
        return page


if __name__ == "__main__":
    from digitlens.cli import main
    from support import fake_reader  # Workers unpickle the class by its importable name.

    sys.exit(main(reader_factory=fake_reader.FakeReader))
