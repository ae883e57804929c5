"""Processing of arguments that several commands share."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from digitlens.errors import UsageError

if TYPE_CHECKING:
    from digitlens.document.records import Box

_MAX_PASSWORD_LENGTH = 1024  # A PDF uses at most 127 bytes.

PasswordFile = Annotated[
    Path | None, Option(metavar="FILE", help="Open encrypted PDFs with the first line of this file.")
]


def read_password(path: Path | None) -> str | None:
    """Return the first line of the --password-file at `path`, if there is one."""
    if path is None:
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.readline(_MAX_PASSWORD_LENGTH).removesuffix("\n")
    except UnicodeDecodeError:  # Its message would quote the password.
        raise UsageError("the password file is not UTF-8; save it in that encoding", source=path) from None


def expand_wildcards(paths: Iterable[str]) -> list[str]:
    """Expand `*` and `?` in `paths`, as a POSIX shell does and the shells of Windows do not.

    A path that exists, or that matches nothing, is returned unchanged. Square brackets are literal.
    """
    expanded = []
    for path in paths:
        is_pattern = ("*" in path or "?" in path) and not os.path.lexists(path)
        matches = sorted(glob.glob(path.replace("[", "[[]"))) if is_pattern else []  # noqa: PTH207
        expanded += matches or [path]
    return expanded


def parse_region(text: str) -> Box:
    """Return the rectangle that the `text` of a --region option gives, or raise UsageError."""
    from digitlens.document.records import Box

    if match := re.fullmatch(r"[\[(]?\s*" + r"[,\s]+".join([r"(\d{1,9})"] * 4) + r"\s*[\])]?", text):
        box = Box(*map(int, match.groups()))
        if box.width and box.height:
            return box
    raise UsageError(f"--region {text}: not a rectangle; give left,top,width,height in pixels, such as 40,20,300,80")
