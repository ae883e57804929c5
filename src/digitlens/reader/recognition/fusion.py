"""Averages the words of several recognition passes over the same text."""

from collections.abc import Sequence
from math import prod

from digitlens.reader.recognition.candidates import merge_candidates
from digitlens.reader.recognition.decoding import Word

_OVERLAP_TOLERANCE = 0.25  # in text heights


def _find_overlapping(word: Word, others: Sequence[Word], text_height: float) -> list[Word]:
    (left, right), tolerance = word.extent, _OVERLAP_TOLERANCE * text_height
    return [other for other in others if left - tolerance < other.extent[1] and other.extent[0] - tolerance < right]


def fuse_word(word: Word, own_pass: Sequence[Word], passes: Sequence[Sequence[Word]], text_height: float) -> Word:
    """Return `word` of `own_pass` averaged over `passes`. A pass that segments the text differently dilutes it."""
    members, missing_weight = [word], 0.0
    for words in passes:
        if words is own_pass:
            continue
        overlapping = _find_overlapping(word, words, text_height)
        overlapping = [other for other in overlapping if other.chosen.numbers] or overlapping
        if len(overlapping) == 1 and (
            overlapping[0].candidates[0].result == word.candidates[0].result
            or len(_find_overlapping(overlapping[0], own_pass, text_height)) == 1
        ):
            members.append(overlapping[0])
        else:
            missing_weight += words[0].source.weight if words else word.source.weight
    weight = sum(member.source.weight for member in members)
    weighted = [
        (candidate._replace(probability=candidate.probability * member.source.weight), member)
        for member in members
        for candidate in member.candidates
    ]
    fused = word._replace(
        candidates=merge_candidates([candidate for candidate, _ in weighted], weight + missing_weight / 2),
        boundary_probability=sum(member.boundary_probability * member.source.weight for member in members) / weight,
        match_probability=sum(member.match_probability * member.source.weight for member in members) / weight,
        members=tuple(members),
    )
    best = fused.chosen.best
    origin = next(member for candidate, member in weighted if candidate.best is best)
    return fused._replace(source=origin.source, first_step=origin.first_step, end_step=origin.end_step)


def fuse_passes(passes: Sequence[Sequence[Word]], text_height: float) -> list[Word]:
    """Return the words of the pass whose segmentation the others support best, each averaged over all `passes`."""
    options = [[fuse_word(word, words, passes, text_height) for word in words] for words in passes if words]
    return max(options, key=lambda words: prod(word.probability for word in words), default=[])
