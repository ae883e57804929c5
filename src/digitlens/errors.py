"""The exception hierarchy. A message is one line: the file, the cause and a hint for correcting it."""

import errno

__all__ = ["DigitlensError", "InputError", "MissingExtraError", "ModelError", "UsageError"]

_HINTS = {
    errno.ENOENT: "check the path",
    errno.EEXIST: "give a directory, not a file",
    errno.EROFS: "choose a writable file system",
    errno.ENOSPC: "free some space and run the command again",
    errno.EDQUOT: "free some space and run the command again",
}


class DigitlensError(Exception):
    """An error that the user can correct.

    `cause` says what is wrong and how to correct it. `source` names the file and `page` its 1-based page, where known.
    """

    exit_status = 1

    def __init__(self, cause: str, *, source: object = None, page: int | None = None) -> None:
        super().__init__(cause)
        self.cause, self.source, self.page = cause, None if source is None else str(source), page

    def __str__(self) -> str:
        page = f"page {self.page}" if self.page else None
        return ": ".join(part for part in (self.source, page, self.cause) if part)


class InputError(DigitlensError, ValueError):
    """An image, data set, transcription or form that can't be used."""


class ModelError(DigitlensError, ValueError):
    """A model file that is damaged, too new or of the wrong kind."""


class UsageError(DigitlensError, ValueError):
    """An option or argument with an invalid value."""

    exit_status = 2


class MissingExtraError(DigitlensError, ImportError):
    """A feature whose optional dependencies aren't installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra: run pip install 'digitlens[{extra}]'")
        self.args = (feature, extra)  # Pickling calls the constructor with `args`.


def describe_os_error(error: OSError) -> str:
    """Return the cause of `error` and a hint for correcting it, without the file name."""
    cause = error.strerror or str(error)
    hint = _HINTS.get(error.errno or 0, "check the path and its permissions")
    return f"{cause[:1].lower()}{cause[1:]}; {hint}"
