import hashlib
import os
import shutil

import pytest

from digitlens.storage.fingerprints import compute_fingerprint, get_digest, get_file_signature, matches_fingerprint

DIGEST = hashlib.sha256(b"1234").hexdigest()


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(b"1234")
    return tmp_path / "file"


def edit_preserving_mtime(path):
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # Timestamps may be as coarse as a clock tick.
        path.write_bytes(b"1235")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_fingerprint_metadata_changed_matches(path):
    fingerprint = f"0123456789012345 {compute_fingerprint(path)}"
    path.chmod(0o600)
    os.utime(path, (0, 0))
    assert get_digest(fingerprint) == DIGEST
    assert matches_fingerprint(path, fingerprint)
    assert matches_fingerprint(shutil.copy(path, path.with_name("copy")), fingerprint)


def test_fingerprint_edit_with_same_size_and_mtime_differs(path):
    fingerprint = compute_fingerprint(path)
    edit_preserving_mtime(path)
    assert not matches_fingerprint(path, fingerprint)
    assert get_digest(compute_fingerprint(path, fingerprint)) == hashlib.sha256(b"1235").hexdigest()


def test_fingerprint_unchanged_signature_reuses_digest(path):
    previous = f"sha256:{'0' * 64} {get_file_signature(path)}"
    assert compute_fingerprint(path, previous) == previous


def test_bare_signature_is_decided_by_known_digest_else_by_mtime(path):
    signature = get_file_signature(path)
    assert matches_fingerprint(shutil.copy2(path, path.with_name("copy")), signature)
    os.utime(path.with_name("copy"), (0, 0))
    assert not matches_fingerprint(path.with_name("copy"), signature)
    assert matches_fingerprint(path.with_name("copy"), signature, DIGEST)
    edit_preserving_mtime(path)
    assert not matches_fingerprint(path, signature, DIGEST)


def test_fingerprint_missing_file_or_pipe_has_no_digest(path):
    fingerprint = compute_fingerprint(path)
    path.unlink()
    assert not matches_fingerprint(path, fingerprint)
    assert not matches_fingerprint(path, compute_fingerprint(path))
    os.mkfifo(path)
    assert get_digest(compute_fingerprint(path)) is None
