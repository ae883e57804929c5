"""Removes the mirrored text that shows through from the back of a sheet."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from digitlens.reader.detection.false_positives import RecognisedRegion, measure_contrast
from digitlens.reader.layout.orientation import RecogniseRegions, measure_legibility

_MAX_CONTRAST_RATIO = 0.55  # of show-through to the page's own text
_MIN_MIRRORED_FRACTION = 0.6
_MIN_GAIN = -0.3  # in legible characters; symmetric digits such as 808 gain nothing in a mirror
_SAMPLE_SIZE = 30


def remove_show_through(
    image: np.ndarray,
    results: Sequence[RecognisedRegion],
    unfiltered: Sequence[RecognisedRegion],
    recognise: RecogniseRegions,
) -> list[RecognisedRegion]:
    """Return `results` without the faint regions, if the faint ones of `unfiltered` are more legible in a mirror."""
    certain = [result for result in results if not any(token.doubtful for token in result.tokens)]
    illegible = [result for result in unfiltered if all(token.doubtful for token in result.tokens)]
    if not certain or not illegible:
        return list(results)
    contrasts = [measure_contrast(image, result.region) for result in _sample_evenly(certain)]
    max_contrast = _MAX_CONTRAST_RATIO * float(np.quantile(contrasts, 0.8))

    def is_faint(result: RecognisedRegion) -> bool:
        return measure_contrast(image, result.region) < max_contrast

    if not any(map(is_faint, illegible)) or not any(map(is_faint, results)):
        return list(results)
    mirrored_image, width = np.ascontiguousarray(image[:, ::-1]), image.shape[1]

    def measure_mirror_gain(result: RecognisedRegion) -> tuple[float, float]:
        region = result.region
        mirrored = replace(region, xs=width - region.xs[::-1], ys=region.ys[::-1], slope=-region.slope)
        legible_count, fraction = measure_legibility(recognise(mirrored_image, [mirrored]))
        return legible_count - measure_legibility(result.tokens)[0], fraction

    gains, fractions = zip(*map(measure_mirror_gain, _sample_evenly(list(filter(is_faint, unfiltered)))), strict=True)
    if np.median(gains) <= 0 or np.median(fractions) < _MIN_MIRRORED_FRACTION:
        return list(results)
    # Faint pencil may share a page with show-through, so a region that is clearly less legible in a mirror stays.
    return [result for result in results if not is_faint(result) or measure_mirror_gain(result)[0] < _MIN_GAIN]


def _sample_evenly(results: Sequence[RecognisedRegion]) -> Sequence[RecognisedRegion]:
    return results[:: -(-len(results) // _SAMPLE_SIZE)]
