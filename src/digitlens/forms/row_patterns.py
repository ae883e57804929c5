"""A table's `row_pattern`: a regular expression over row kinds, compiled to a position (Glushkov) automaton."""

import re
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

MAX_STATES = 1000
MAX_GROUP_DEPTH = 20
_TOKEN = re.compile(r"[^\W\d]\w*|\{[\d\s,]*\}|\S")
_COUNTED_QUANTIFIER = re.compile(r"\{\s*(\d{1,4})\s*(?:(,)\s*(\d{1,4})?\s*)?\}")
_QUANTIFIER_BOUNDS = {"?": (0, 1), "*": (0, None), "+": (1, None)}


@dataclass(frozen=True, slots=True)
class RowPattern:
    """An automaton in which entering state `i` consumes one row of the kind `state_kinds[i]`."""

    state_kinds: tuple[str, ...]
    initial_states: frozenset[int]
    final_states: frozenset[int]
    transitions: frozenset[tuple[int, int]]

    @property
    def kinds(self) -> tuple[str, ...]:
        """The row kinds, in order of first appearance in the pattern."""
        return tuple(dict.fromkeys(self.state_kinds))


class _Fragment(NamedTuple):
    """The states at which a subexpression can start and end, and whether it matches the empty sequence."""

    first: frozenset[int] = frozenset()
    last: frozenset[int] = frozenset()
    is_nullable: bool = True


@cache
def compile_row_pattern(pattern: str) -> RowPattern:
    """Compile `pattern`. Raise ValueError if it is malformed, or expands to more than `MAX_STATES` states."""
    parser = _Parser(pattern)
    fragment = parser.parse_alternation(depth=0)
    if parser.peek_token():
        raise ValueError(f"unexpected {parser.peek_token()!r}")
    return RowPattern(tuple(parser.state_kinds), fragment.first, fragment.last, frozenset(parser.transitions))


class _Parser:
    """A recursive-descent parser. A counted repetition is expanded by parsing its operand once per copy."""

    def __init__(self, pattern: str) -> None:
        self._tokens, self._index = _TOKEN.findall(pattern), 0
        self.state_kinds: list[str] = []
        self.transitions: set[tuple[int, int]] = set()

    def peek_token(self) -> str:
        return self._tokens[self._index] if self._index < len(self._tokens) else ""

    def parse_alternation(self, depth: int) -> _Fragment:
        if depth > MAX_GROUP_DEPTH:
            raise ValueError(f"groups can be nested at most {MAX_GROUP_DEPTH} deep")
        fragment = self._parse_sequence(depth)
        while self.peek_token() == "|":
            self._index += 1
            other = self._parse_sequence(depth)
            is_nullable = fragment.is_nullable or other.is_nullable
            fragment = _Fragment(fragment.first | other.first, fragment.last | other.last, is_nullable)
        return fragment

    def _parse_sequence(self, depth: int) -> _Fragment:
        fragment = self._parse_repetition(depth)
        while self.peek_token() not in ("", "|", ")"):
            fragment = self._concatenate_fragments(fragment, self._parse_repetition(depth))
        return fragment

    def _parse_repetition(self, depth: int) -> _Fragment:
        start_index, copies = self._index, [self._parse_atom(depth)]
        minimum, maximum = self._parse_quantifier()
        end_index = self._index
        for _ in range((maximum or minimum) - 1):
            self._index = start_index
            copies.append(self._parse_atom(depth))
        self._index = end_index
        if maximum is None:
            self._concatenate_fragments(copies[-1], copies[-1])
        optional_tail = _Fragment()
        for copy in reversed(copies[minimum:]):  # Nesting the optional copies keeps the automaton unambiguous.
            optional_tail = self._concatenate_fragments(copy, optional_tail)._replace(is_nullable=True)
        return reduce(self._concatenate_fragments, [*copies[:minimum], optional_tail])

    def _parse_quantifier(self) -> tuple[int, int | None]:
        token = self.peek_token()
        if token not in _QUANTIFIER_BOUNDS and not token.startswith("{"):
            return 1, 1
        self._index += 1
        if token in _QUANTIFIER_BOUNDS:
            return _QUANTIFIER_BOUNDS[token]
        if match := _COUNTED_QUANTIFIER.fullmatch(token):
            minimum, maximum = int(match[1]), int(match[3] or match[1])
            if match[2] and not match[3]:
                return minimum, None
            if max(minimum, 1) <= maximum:
                return minimum, maximum
        raise ValueError(f"{token!r} is not a repetition count such as {{5}} or {{3,6}}")

    def _parse_atom(self, depth: int) -> _Fragment:
        token = self.peek_token()
        self._index += 1
        if token == "(":
            fragment = self.parse_alternation(depth + 1)
            if self.peek_token() != ")":
                raise ValueError("a ( is not closed")
            self._index += 1
            return fragment
        if not token.isidentifier():
            raise ValueError(f"expected the name of a row kind, got {repr(token) if token else 'the end'}")
        if len(self.state_kinds) >= MAX_STATES:
            raise ValueError(f"its counts expand to more than {MAX_STATES:,} rows; use + or *")
        self.state_kinds.append(token)
        states = frozenset([len(self.state_kinds) - 1])
        return _Fragment(states, states, is_nullable=False)

    def _concatenate_fragments(self, left: _Fragment, right: _Fragment) -> _Fragment:
        self.transitions.update((source, target) for source in left.last for target in right.first)
        return _Fragment(
            left.first | right.first if left.is_nullable else left.first,
            left.last | right.last if right.is_nullable else right.last,
            left.is_nullable and right.is_nullable,
        )
