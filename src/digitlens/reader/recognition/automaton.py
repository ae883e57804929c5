"""Compiles a regular expression to a nondeterministic finite automaton, which can test prefixes of a match."""

import re
from collections.abc import Iterable
from functools import lru_cache

# `re` has no public parser or partial matching. Its private parser gives patterns exactly the semantics of `re`.
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

from digitlens.errors import UsageError

MAX_PATTERN_LENGTH = 20_000
MAX_STATES = 50_000

_ONE_CHARACTER = {"LITERAL", "NOT_LITERAL", "ANY", "IN"}
_ANCHORS = {"AT_BEGINNING": "start", "AT_BEGINNING_STRING": "start", "AT_END": "end", "AT_END_STRING": "end"}
_UNSUPPORTED = {
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ASSERT": "a lookahead or lookbehind",
    "ASSERT_NOT": "a negative lookahead or lookbehind",
    "FAILURE": "a negative lookahead or lookbehind",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive quantifier",
    "AT": "a word boundary",
}


class Automaton:
    """Accepts the strings over `alphabet` that fully match `pattern`.

    The default alphabet is Latin-1 plus the pattern's own characters. Raises UsageError for an unsupported pattern.
    """

    def __init__(self, pattern: str, alphabet: str | None = None) -> None:
        self.pattern = pattern
        self._alphabet = alphabet or "".join(map(chr, range(32, 256))) + pattern
        self._epsilon_transitions: list[list[int]] = []  # indexed by source state
        self._character_transitions: dict[int, tuple[frozenset[str], int]] = {}
        self._anchors: dict[int, tuple[str, int]] = {}
        self._character_sets: dict[str, frozenset[str]] = {}
        try:
            if len(pattern) > MAX_PATTERN_LENGTH:
                raise self._build_error(f"it is longer than {MAX_PATTERN_LENGTH:,} characters; shorten it")
            tree = _parser.parse(pattern)
            self._final = self._add_sequence(tree, self._add_state(), tree.state.flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise self._build_error(f"not a regular expression ({error}); write it as for Python's re") from error
        self._start = self._compute_closure([0], "start")
        self._get_states_after = lru_cache(8192)(self._compute_states_after)
        self._get_next_states = lru_cache(8192)(self._compute_next_states)
        if not tree.getwidth()[1]:
            raise self._build_error(r"it matches no characters; give the numbers' shape, such as '\d{2}\.\d'")
        self.characters = frozenset().union(*self._character_sets.values())
        # A wildcard also matches spaces, but does not count as an explicit space.
        self.has_spaces = any(
            " " in character_set and not any(map(str.isalpha, character_set))
            for character_set in self._character_sets.values()
        )

    def accepts_prefix(self, text: str) -> bool:
        return bool(self._get_states_after(text))

    def matches(self, text: str) -> bool:
        return bool(text) and self._final in self._compute_closure(self._get_states_after(text), "end")

    def _compute_states_after(self, text: str) -> frozenset[int]:
        states = self._start
        for character in text:
            states = self._get_next_states(states, character)
        return states

    def _compute_next_states(self, states: frozenset[int], character: str) -> frozenset[int]:
        moves = (self._character_transitions[state] for state in states if state in self._character_transitions)
        return self._compute_closure(target for allowed, target in moves if character in allowed)

    def _compute_closure(self, states: Iterable[int], anchor: str = "") -> frozenset[int]:
        stack, visited = list(states), set()
        while stack:
            if (state := stack.pop()) not in visited:
                visited.add(state)
                stack += self._epsilon_transitions[state]
                if state in self._anchors and self._anchors[state][0] == anchor:
                    stack.append(self._anchors[state][1])
        return frozenset(visited)

    def _build_error(self, cause: str) -> UsageError:
        excerpt = self.pattern if len(self.pattern) <= 60 else self.pattern[:57] + "..."
        return UsageError(f"pattern '{excerpt}': {cause}")

    def _add_state(self, *sources: int) -> int:
        if len(self._epsilon_transitions) >= MAX_STATES:
            raise self._build_error(f"its repeats unfold to over {MAX_STATES:,} states; use + or smaller counts")
        for source in sources:
            self._epsilon_transitions[source].append(len(self._epsilon_transitions))
        self._epsilon_transitions.append([])
        return len(self._epsilon_transitions) - 1

    def _add_sequence(self, items: Any, state: int, flags: int) -> int:
        """Thompson's construction: add `items` after `state`, and return the state that they end in."""
        for code, argument in items:
            state = self._add_item(code, argument, self._add_state(state), flags)
        return state

    def _add_item(self, code: Any, argument: Any, state: int, flags: int) -> int:
        name = str(code)
        if name in _ONE_CHARACTER:
            self._character_transitions[state] = (
                self._get_character_set(code, argument, flags),
                (end := self._add_state()),
            )
            return end
        if name == "AT" and str(argument) in _ANCHORS:
            self._anchors[state] = _ANCHORS[str(argument)], (end := self._add_state())
            return end
        if name == "SUBPATTERN":
            _, added, removed, items = argument
            return self._add_sequence(items, state, (flags | added) & ~removed)
        if name == "BRANCH":
            return self._add_state(*(self._add_sequence(branch, state, flags) for branch in argument[1]))
        if name in ("MAX_REPEAT", "MIN_REPEAT"):
            return self._add_repeat(argument, state, flags)
        raise self._build_error(f"{_UNSUPPORTED.get(name, name.lower())} isn't supported; write the pattern without it")

    def _add_repeat(self, repeat: tuple[int, int, Any], state: int, flags: int) -> int:
        min_count, max_count, items = repeat
        for _ in range(min_count):
            state = self._add_state(self._add_sequence(items, state, flags))
        if max_count == _parser.MAXREPEAT:
            self._epsilon_transitions[self._add_sequence(items, loop := self._add_state(state), flags)].append(loop)
            return self._add_state(loop)
        exits = [state]
        for _ in range(max_count - min_count):
            exits.append(self._add_state(self._add_sequence(items, exits[-1], flags)))
        return self._add_state(*exits)

    def _get_character_set(self, code: Any, argument: Any, flags: int) -> frozenset[str]:
        key = f"{code} {argument} {flags}"
        if key not in self._character_sets:
            compiled = _compiler.compile(_parser.SubPattern(_parser.State(), [(code, argument)]), flags)
            self._character_sets[key] = frozenset(compiled.findall(self._alphabet))
        if not self._character_sets[key]:
            description = repr(chr(argument)) if str(code) == "LITERAL" else "any character of one of its sets"
            raise self._build_error(
                f"the model can't read {description}; leave that out, or teach it with 'digitlens teach'"
            )
        return self._character_sets[key]
