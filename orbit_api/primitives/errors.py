"""The errors that Orbit raises on purpose. Each reads as a whole message."""

FieldPath = tuple[str | int, ...]


class OrbitError(Exception):
    """The base of every error that is meant for the user, as opposed to a bug in Orbit."""


class InvalidInput(OrbitError, ValueError):
    """A value that breaks a rule. `place` is the path to it, and `source` the file and line, if any."""

    def __init__(self, cause: str, *place: str | int, source: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.place: FieldPath = place
        self.source = source

    def within(self, *outer: str | int) -> "InvalidInput":
        """The same error, with `outer` in front of its path."""
        return InvalidInput(self.cause, *outer, *self.place, source=self.source)

    def __str__(self) -> str:
        return ": ".join(part for part in (self.source, spell_place(self.place), self.cause) if part)


class Unreachable(OrbitError):
    """A server gave no usable answer. A change that was sent to it may or may not have been made."""

    def __init__(self, address: str, cause: str) -> None:
        super().__init__(f"{address} did not answer: {cause}")
        self.address = address
        self.cause = cause


class NotLeader(OrbitError):
    """A standby was asked, and did nothing. `leader` is the address of the process that leads, if one does."""

    def __init__(self, leader: str) -> None:
        super().__init__(f"this is a standby; {f'the leader is {leader}' if leader else 'there is no leader now'}")
        self.leader = leader


class Denied(OrbitError):
    """The caller's certificate or account does not allow this. Nothing changed."""


class HistoryGone(OrbitError):
    """A watch asked for commits that the ledger does not keep. Take a snapshot, and watch from its index."""


class NameTaken(OrbitError):
    """A second cluster or agent reported under a name that another is still reporting under."""


class Overloaded(OrbitError):
    """A server has reached one of its limits."""


class LogUnavailable(OrbitError):
    """A capsule's output cannot be read now: the capsule has not started or has moved, or its node does not answer."""


class AgentSilent(LogUnavailable):
    """The capsule's node has an agent that is not connected, or does not answer. It is worth asking again."""


class TransferFailed(OrbitError):
    """Files or input cannot be stored, read or delivered, and retrying will not help."""


class Unsupported(OrbitError):
    """The other side speaks another protocol version, or is a kind of cluster that cannot do this. Nothing changed."""


class Retired(OrbitError):
    """An agent reported for a node that has been deleted."""


class at:  # noqa: N801 (used as a function is, and a class costs a third of what `contextmanager` does)
    """Puts `place` in front of the path of any InvalidInput raised inside."""

    def __init__(self, *place: str | int) -> None:
        self._place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, InvalidInput):
            raise error.within(*self._place) from None


def spell_place(place: FieldPath) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in place)
    return "".join(steps).removeprefix(".")


def quoted(value: object) -> str:
    """A user's value, short and escaped, for a message."""
    text = repr(value)
    return text if len(text) <= 64 else f"{text[:60]}..."
