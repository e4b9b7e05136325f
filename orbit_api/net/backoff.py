"""Exponential backoff, for every loop that tries again."""

import random


class Backoff:
    """Pauses that grow from `first_s` to `longest_s`.

    With `jitter`, each pause is randomly shortened by up to that share, so that peers that failed together drift apart.
    """

    def __init__(self, first_s: float, longest_s: float, *, factor: float = 2.0, jitter: float = 0.0) -> None:
        self._first_s = self._pause_s = min(first_s, longest_s)
        self._longest_s = longest_s
        self._factor = factor
        self._jitter = jitter

    @property
    def is_at_longest(self) -> bool:
        return self._pause_s == self._longest_s

    def next_s(self) -> float:
        pause_s, self._pause_s = self._pause_s, min(self._pause_s * self._factor, self._longest_s)
        return pause_s * (1 - self._jitter * random.random())

    def reset(self) -> None:
        self._pause_s = self._first_s
