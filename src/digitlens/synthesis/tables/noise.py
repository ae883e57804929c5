"""Simulates the errors of text and line detection on a page: misses, merges, splits and false positives."""

import re
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from digitlens.imageops.token_graph import MASK_SCALE, PageGeometry
from digitlens.synthesis.dice import Dice
from digitlens.synthesis.tables.typesetting import Block, Label, Word

_NUMBER = re.compile(r"[-+(<$]?\.?\d[\d.,:/-]*[%)*]?")
_ATTACHED_MARK = re.compile(r"(?<=\$)(?=\d)|(?<=\d)(?=\*)|(?<=[A-Z])(?=-?\d)|(?<=\d)(?=-\.)")
_UNLABELLED = Label(None)


class ObservedPage(NamedTuple):
    """`labels` has an entry for each token: None outside tables, and one whose `table` is None for a false positive."""

    geometry: PageGeometry
    labels: list[Label | None]
    has_paper_lines: bool


def _corrupt_words(dice: Dice, words: list[Word], severity: float) -> list[Word]:
    miss_rate, split_rate, misread_rate, stray_rate = (
        severity * dice.random() * rate for rate in (0.15, 0.08, 0.3, 0.08)
    )
    merge_rate = dice.choice([0.02, 0.2, 0.2, 1.5]) * dice.random() * severity
    if sum(len(word.text) == 1 for word in words) > 0.7 * len(words) and dice.bernoulli(0.4):
        merge_rate = dice.choice([0.5, 0.8, 1, 1])  # The digits of a tight grid are detected as lines.
    max_merged_gap = dice.uniform(0.8, 1.8)
    mark_miss_rate = dice.choice([0, 0.3, 0.3, 1] if severity else [0, 0, 0, 0, 1])
    observed: list[Word] = []
    for word in words:
        if dice.bernoulli(miss_rate + mark_miss_rate * (len(word.text) <= 2 and not word.text.strip("-—.:*†"))):
            continue
        word.confidence = 1 - severity * dice.random() ** 3 * 0.5
        if dice.bernoulli(misread_rate):
            word.text = dice.choice([word.text, word.text, "ain"[: len(word.text)], "A" + word.text[1:], "17", "-"])
            word.confidence = dice.uniform(0.2, 0.9)
        last = observed[-1] if observed else None
        if (
            last
            and abs(last.y - word.y) < 0.5
            and -0.5 < word.left - last.right < max_merged_gap
            and dice.bernoulli(merge_rate)
        ):
            last.text, last.right, last.confidence = (
                last.text + word.text,
                word.right,
                last.confidence * dice.uniform(0.6, 1),
            )
            if last.label and last.label is not word.label:
                last.label = replace(last.label, spans_columns=True)
            continue
        mark = _ATTACHED_MARK.search(word.text)
        if mark or (len(word.text) > 1 and dice.bernoulli(split_rate)):
            index = mark.start() if mark else dice.randrange(1, len(word.text))
            x = word.left + (word.right - word.left) * index / len(word.text)
            observed.append(replace(word, text=word.text[:index], right=x - 0.1))
            word.text, word.left = word.text[index:], x + 0.1
        observed.append(word)
    for word in dice.choices(words, k=int(stray_rate * len(words) + dice.random() * severity)):
        x, y = word.right + dice.gauss(0, 2), word.y + dice.gauss(0, 1.2)
        text = dice.choice(["1", "1", "-", "7", "a", "0", "11", "ain", "I"])
        observed.append(
            Word(text, x, x + 0.5 * len(text), y, dice.log_uniform(0.3, 1.6), _UNLABELLED, dice.uniform(0.1, 0.9))
        )
    return observed


def _add_clutter(dice: Dice, page: Block, words: list[Word]) -> None:
    """Add the false tokens of a page edge, a picture or a partly visible table, just outside `page`."""
    gap, spread = dice.uniform(0.3, 4), dice.choice([0, 0.3, 3])
    is_beside, is_after, height = dice.bernoulli(0.6), dice.bernoulli(0.5), dice.log_uniform(0.4, 1.3)
    for _ in range(round(dice.log_uniform(1, 18))):
        text = dice.choice(["1", "1", "7", ")", "-", "11", "ain", "Ai", "0"])
        width, offset = 0.6 * height * len(text), gap + abs(dice.gauss(0, spread))
        if is_beside:
            x, y = page.width + offset if is_after else -offset - width, dice.uniform(0, page.height)
        else:
            x, y = dice.uniform(0, page.width), page.height + offset + 0.5 if is_after else -offset - 0.5
        words.append(Word(text, x, x + width, y, height, _UNLABELLED, dice.uniform(0.1, 0.95)))


def _compute_boxes(dice: Dice, words: list[Word], severity: float) -> np.ndarray:
    """Return noisy boxes. Lower-case words are as tall as their ink, their median letter or their font."""
    rng = np.random.default_rng(dice.getrandbits(32))
    left, right, y, height = np.array([(word.left, word.right, word.y, word.height) for word in words]).T
    is_lower = np.array([word.text[-1].islower() for word in words])
    is_mark = np.array([len(word.text) < 4 and not any(map(str.isalnum, word.text)) for word in words])
    factors = dice.choice([(0.72, 0.72, 0.75, 0.8, 1), (0.72, 1, 1, 1.05, 1.3), (1,)])
    if len(factors) > 1:
        y = y + is_lower * height * rng.choice([0, 0, 0.14], len(y))
        height = height * np.where(is_lower, rng.choice(factors, len(y)), np.where(is_mark, dice.uniform(0.15, 1), 1))
    inset, noise = dice.uniform(-0.08, 0.1), rng.normal(0, 0.02 + 0.06 * severity, (4, len(y)))
    left, y, height = left + inset + noise[0], y + 0.6 * noise[1], height * np.exp(noise[2])
    return np.column_stack([left, y - height / 2, np.maximum(right - inset + noise[3], left + 0.15), y + height / 2])


def _draw_lines(dice: Dice, segments: np.ndarray, shape: tuple[int, int], severity: float) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    cv2.polylines(mask, list((segments * MASK_SCALE).astype(np.int32).reshape(-1, 2, 2)), False, 1)
    if len(segments) and dice.bernoulli(severity):
        return (mask > 0) & (dice.sample_smooth_noise(shape, dice.uniform(6, 40)) < dice.uniform(-0.3, 2))
    return mask > 0


def observe_page(dice: Dice, page: Block) -> ObservedPage | None:
    """Return the geometry that the reader might get from `page`, or None if no token is left."""
    severity = dice.choice([0, 0, 0, 0.1, 0.3, 1, 1])
    if not page.words or not (words := _corrupt_words(dice, page.words, severity)):
        return None
    if dice.bernoulli(0.6 * severity + 0.03):
        _add_clutter(dice, page, words)
    boxes, lines = _compute_boxes(dice, words, severity), list(page.lines)
    has_paper_lines = len(lines) < 12 and dice.bernoulli(0.08)
    if has_paper_lines:
        pitch = dice.uniform(1.1, 3)
        lines += [(0, y, page.width, y) for y in np.arange(0, page.height, pitch).tolist()]
        lines += [(x, 0, x, page.height) for x in np.arange(0, page.width, pitch).tolist()] * dice.bernoulli(0.7)
    for word in dice.choices(words, k=int(len(words) * dice.choice([0, 0.02, 0.25]) * (severity + 0.05))):
        x, y = word.left + dice.choice([0, 0, dice.gauss(0, 5)]), word.y + dice.choice([0.7, 0.7, dice.gauss(0, 2)])
        lines.append((x, y, x + dice.uniform(2, 5), y) if dice.bernoulli(0.8) else (x, y, x, y + dice.uniform(2, 4)))
    segments = np.array(lines, float).reshape(-1, 4)
    is_horizontal = segments[:, 1] == segments[:, 3]
    # Dewarping leaves a small shear, and the estimate of the text height is inexact.
    scale, shears = dice.log_uniform(0.8, 1.25), [dice.gauss(0, 0.004 * severity) for _ in range(2)]
    matrix = scale * np.array([[1, shears[0]], [shears[1], 1]])
    points = np.vstack([boxes, segments]).reshape(-1, 2) @ matrix
    points += np.array([dice.log_uniform(0.4, 8), dice.log_uniform(0.4, 8)]) - points.min(0)
    width, height = ((points.max(0) + dice.log_uniform(0.5, 8)) * MASK_SCALE).astype(int).tolist()
    boxes, segments = np.split(points.reshape(-1, 4), [len(boxes)])
    geometry = PageGeometry(
        [word.text for word in words],
        boxes,
        np.array([_NUMBER.fullmatch(word.text) is not None for word in words]),
        np.array([word.confidence for word in words]),
        _draw_lines(dice, segments[is_horizontal], (height, width), severity),
        _draw_lines(dice, segments[~is_horizontal], (height, width), severity),
    )
    return ObservedPage(geometry, [word.label for word in words], has_paper_lines)
