"""The time intervals that a Constellation uses for its agents and its queue."""

from dataclasses import dataclass

from orbit_api.primitives.errors import InvalidInput

DEFAULT_RESERVE_AFTER_S = 300.0


@dataclass(frozen=True, kw_only=True)
class Timing:
    collect_every_s: float = 15.0
    grace_s: float | None = None
    keep_finished_s: float = 86400.0

    def __post_init__(self) -> None:
        if self.lost_after_s < self.unready_after_s:
            raise InvalidInput(
                f"must be at least {self.unready_after_s:g}s, after which a silent node is not ready", "--lost-after"
            )

    @property
    def tick_s(self) -> float:
        return min(self.collect_every_s / 2, 0.5)

    @property
    def stale_after_s(self) -> float:
        """The age at which a sample of usage no longer counts."""
        return 2 * self.collect_every_s

    @property
    def unready_after_s(self) -> float:
        return max(3 * self.collect_every_s, 3.0)

    @property
    def lost_after_s(self) -> float:
        return self.grace_s or max(20 * self.collect_every_s, 10.0)
