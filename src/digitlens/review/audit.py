"""Estimating the error rate of the unflagged values from a random sample of them.

The sample is stored as a list of (page id, box, text as read). Decisions on those boxes give the results.
"""

import random
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from digitlens.corrections.pages import apply_and_count_edits
from digitlens.corrections.store import MetadataKey, NotFoundError, ReviewStore
from digitlens.document.records import Box
from digitlens.errors import InputError
from digitlens.review.pages import load_reading

MAX_SAMPLE_SIZE = 1000
_Z_SCORE_95 = 1.959964


@dataclass(frozen=True, slots=True)
class AuditSample:
    """The item at `box` on the page with id `page`."""

    page: int
    box: Box


@dataclass(frozen=True, slots=True)
class ErrorRateEstimate:
    """The fraction of unflagged values that are wrong, with its 95% Wilson interval."""

    rate: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class AuditProgress:
    """Of `size` samples, `checked` have a decision, `errors` of those were wrong, and the rest are `waiting`.

    `estimate` applies to the `unflagged` values, which are neither flagged nor reviewed, of the pages that the sample
    was drawn from. `uncovered` counts those of the pages that were read later.
    """

    size: int
    checked: int
    errors: int
    unflagged: int
    uncovered: int
    estimate: ErrorRateEstimate | None
    waiting: list[AuditSample]


def start_audit(store: ReviewStore, size: int) -> AuditProgress:
    """Draw up to `size` unflagged values uniformly. They are shuffled, so stopping early adds no bias."""
    records = store.list_pages()
    offsets = list(accumulate((record.unflagged_count for record in records), initial=0))
    if not (population_size := offsets[-1]):
        raise InputError("there are no unflagged values to audit; add some pages first")
    value_indices = random.sample(range(population_size), min(size, MAX_SAMPLE_SIZE, population_size))
    samples = []
    for record_index, count in Counter(bisect_right(offsets, index) - 1 for index in value_indices).items():
        record = records[record_index]
        items = apply_and_count_edits(store, record, load_reading(store, record)).items
        unflagged_items = [item for item in items if item.state == "read"]
        sampled_items = random.sample(unflagged_items, min(count, len(unflagged_items)))
        samples += [(record.id, item.box, item.text) for item in sampled_items]
    random.shuffle(samples)
    with store.transaction():
        store.set_metadata(MetadataKey.AUDIT_SAMPLES, samples)
        store.mark_audited_pages()
    return compute_audit_progress(store)


def invalidate_audit(store: ReviewStore, page_id: int) -> None:
    """Discard the audit if it samples page `page_id`, whose reading or grid has changed."""
    if any(sample[0] == page_id for sample in store.get_metadata(MetadataKey.AUDIT_SAMPLES) or []):
        store.set_metadata(MetadataKey.AUDIT_SAMPLES, None)


def compute_audit_progress(store: ReviewStore) -> AuditProgress:
    waiting, checked_count, error_count = [], 0, 0
    decisions_by_page: dict[int, dict[Box, str]] = {}
    for page_id, box, reading in store.get_metadata(MetadataKey.AUDIT_SAMPLES) or []:
        try:
            if page_id not in decisions_by_page:
                decisions_by_page[page_id] = dict(store.list_decisions(store.get_page(page_id)))
        except NotFoundError:
            continue
        if (text := decisions_by_page[page_id].get(Box(*box))) is None:
            waiting.append(AuditSample(page_id, Box(*box)))
        else:
            checked_count += 1
            error_count += text != reading
    estimate = _estimate_error_rate(error_count, checked_count) if checked_count else None
    size, unflagged_count = checked_count + len(waiting), store.count_audited_values()
    uncovered_count = store.compute_totals().unflagged - unflagged_count
    return AuditProgress(size, checked_count, error_count, unflagged_count, uncovered_count, estimate, waiting)


def _estimate_error_rate(error_count: int, sample_count: int) -> ErrorRateEstimate:
    """Return the error rate, with the complement of the Wilson score interval of the accuracy."""
    z, n, accuracy = _Z_SCORE_95, sample_count, 1 - error_count / sample_count
    centre = (accuracy + z * z / (2 * n)) / (1 + z * z / n)
    radius = z * (accuracy * (1 - accuracy) / n + (z / (2 * n)) ** 2) ** 0.5 / (1 + z * z / n)
    rate = 1 - accuracy  # The bounds are clamped against rounding errors.
    return ErrorRateEstimate(
        rate, max(0.0, min(rate, 1 - (centre + radius))), min(1.0, max(rate, 1 - (centre - radius)))
    )
