"""Detecting whether a file's content has changed, without reading files whose metadata has not.

A *signature* is `"<size> <mtime_ns> <ctime_ns>"`. An equal signature implies equal content, but `chmod` or `cp -a`
changes it too. A *fingerprint* is `"sha256:<digest> <signature>"`: where the signature differs, the digest decides.
Version-1 run directories store bare signatures, which every function here accepts as fingerprints without a digest.
"""

import os
import re
from pathlib import Path

from digitlens.storage.files import StrPath

# Anchored only at the end, because a journal prefixes each fingerprint with the digest of the run's settings.
_FINGERPRINT = re.compile(r"(?:^| )(?:sha256:(?P<digest>[0-9a-f]{64}) )?(?P<signature>\d+ -?\d+ -?\d+)$")


def get_file_signature(path: StrPath) -> str:
    """Return the signature of `path`, or "" if it is inaccessible. The ctime reveals an edit with a reset mtime."""
    try:
        status = os.stat(path)  # noqa: PTH116 (constructing a Path costs more than the system call)
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def compute_digest(path: StrPath) -> str:
    """Return the hexadecimal SHA-256 digest of the content of `path`."""
    import hashlib  # It loads OpenSSL, which a read without a journal does not need.

    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_fingerprint(path: StrPath, previous: str | None = None) -> str:
    """Return the fingerprint of `path`, reusing the digest in `previous` if the signature has not changed.

    Return only the signature if `path` is not a readable regular file, so that a pipe is never drained.
    """
    signature = get_file_signature(path)
    digest = get_digest(previous) if get_signature(previous) == signature else None
    digest = digest or _compute_digest_if_readable(path)
    return f"sha256:{digest} {signature}" if digest else signature


def get_digest(fingerprint: str | None) -> str | None:
    """Return the digest in `fingerprint`, or None if it has none."""
    match = _FINGERPRINT.search(fingerprint or "")
    return match["digest"] if match else None


def get_signature(fingerprint: str | None) -> str | None:
    """Return the signature in `fingerprint`, or None if it has none."""
    match = _FINGERPRINT.search(fingerprint or "")
    return match["signature"] if match else None


def has_equal_content(fingerprint: str | None, other: str | None) -> bool:
    """Return whether two fingerprints prove equal content: by digest, or by signature if either has no digest."""
    digest, other_digest = get_digest(fingerprint), get_digest(other)
    if digest and other_digest:
        return digest == other_digest
    signature = get_signature(fingerprint)
    return signature is not None and signature == get_signature(other)


def matches_fingerprint(path: StrPath, fingerprint: str | None, digest: str | None = None) -> bool:
    """Return whether `path` still has the content that it had when `fingerprint` was computed.

    `digest` is the digest of that content, if it is known from elsewhere. It is used only for a bare signature.
    If no digest is known, equal size and mtime count as equal content.
    """
    expected, actual = get_signature(fingerprint), get_file_signature(path)
    if expected is None or expected.split()[:1] != actual.split()[:1]:
        return False
    if expected == actual:
        return True
    if digest := get_digest(fingerprint) or digest:
        return digest == _compute_digest_if_readable(path)
    return expected.split()[1] == actual.split()[1]


def _compute_digest_if_readable(path: StrPath) -> str | None:
    try:
        return compute_digest(path) if Path(path).is_file() else None
    except OSError:
        return None
