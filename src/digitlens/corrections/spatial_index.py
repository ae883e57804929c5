"""Box overlap, and a uniform-grid index for finding the boxes near another."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from digitlens.document.records import Box

_BUCKETS_PER_SIDE = 64
_MIN_CONTAINED_FRACTION = 0.6


def compute_centre(box: Box) -> tuple[float, float]:
    return box.left + box.width / 2, box.top + box.height / 2


def compute_fraction_inside(box: Box, container: Box) -> float:
    """Return the fraction of the area of `box` that lies within `container`."""
    width = min(box.right, container.right) - max(box.left, container.left)
    height = min(box.bottom, container.bottom) - max(box.top, container.top)
    return width * height / (box.width * box.height) if width > 0 and height > 0 else 0.0


def is_contained(box: Box, container: Box) -> bool:
    """Return whether most of `box` lies within `container`."""
    return compute_fraction_inside(box, container) >= _MIN_CONTAINED_FRACTION


def are_nested(first: Box, second: Box) -> bool:
    return is_contained(first, second) or is_contained(second, first)


class SpatialIndex[Item]:
    """Hashable items with boxes on a page of `width` by `height` pixels."""

    def __init__(self, width: int, height: int) -> None:
        self._bucket_size = max(width, height, 0) // _BUCKETS_PER_SIDE + 1
        self._buckets: defaultdict[tuple[int, int], list[Item]] = defaultdict(list)

    def add(self, box: Box, item: Item) -> None:
        for key in self._iterate_bucket_keys(box):
            self._buckets[key].append(item)

    def find_candidates(self, box: Box) -> list[Item]:
        """Return a superset of the items whose boxes intersect `box`, without duplicates."""
        keys = self._iterate_bucket_keys(box)
        return list(dict.fromkeys(item for key in keys for item in self._buckets.get(key, ())))

    def _iterate_bucket_keys(self, box: Box) -> Iterator[tuple[int, int]]:
        # Clipping to the page bounds the number of keys, whatever the box.
        size, (left, top, width, height) = self._bucket_size, box
        return product(
            range(max(left // size, 0), min((left + width) // size, _BUCKETS_PER_SIDE) + 1),
            range(max(top // size, 0), min((top + height) // size, _BUCKETS_PER_SIDE) + 1),
        )


class BoxLookup[Item]:
    """Finds items by the position of their boxes."""

    def __init__(self, width: int, height: int, entries: Iterable[tuple[Box, Item]]) -> None:
        self._entries, self._index = list(entries), SpatialIndex[int](width, height)
        self._items_by_box = dict(self._entries)
        for position, (box, _) in enumerate(self._entries):
            self._index.add(box, position)

    def get_exact(self, box: Box) -> Item | None:
        return self._items_by_box.get(box)

    def find_at_centre(self, box: Box) -> Item | None:
        """Return the item whose box contains the centre of `box`. Among overlapping boxes, the nearest centre wins."""
        if not self._entries:
            return None
        x, y = centre = compute_centre(box)
        entries = [
            (bounds, item)
            for bounds, item in self._iterate_candidates(Box(int(x), int(y), 0, 0))
            if bounds.left <= x <= bounds.right and bounds.top <= y <= bounds.bottom
        ]
        return min(entries, key=lambda entry: math.dist(centre, compute_centre(entry[0])))[1] if entries else None

    def find_contained(self, container: Box) -> list[Item]:
        return [item for box, item in self._iterate_candidates(container) if is_contained(box, container)]

    def _iterate_candidates(self, box: Box) -> Iterator[tuple[Box, Item]]:
        return (self._entries[position] for position in sorted(self._index.find_candidates(box)))
