"""What passes between a client and a capsule besides its log: files, input and sessions."""

from dataclasses import dataclass

from orbit_api.model.running import check_command
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_inner_path, check_range, check_size, check_text, check_token
from orbit_api.primitives.errors import InvalidInput


@dataclass(frozen=True, slots=True, kw_only=True)
class FilePart:
    """Part of a file. `digest` and `size` describe the whole file."""

    digest: str = ""
    size: int = 0
    offset: int = 0
    data: bytes = b""

    def __post_init__(self) -> None:
        check_range(self.size, 0, limits.ARCHIVE_BYTES, "size")
        check_range(self.offset, 0, self.size - len(self.data), "offset")


@dataclass(frozen=True, slots=True, kw_only=True)
class Copy:
    """A request for the current contents of paths in a scratch folder. The files are packed once for each `id`."""

    id: str
    paths: tuple[str, ...]

    def __post_init__(self) -> None:
        check_token(self.id, "id")
        check_size(self.paths, limits.RULES, "paths")
        for path in self.paths:
            check_inner_path(path, "paths")


@dataclass(frozen=True, slots=True, kw_only=True)
class Terminal:
    """A terminal's size and type. `kind` is the value of TERM."""

    rows: int = 24
    columns: int = 80
    kind: str = ""

    def __post_init__(self) -> None:
        check_range(self.rows, 1, 65535, "rows")
        check_range(self.columns, 1, 65535, "columns")
        check_text(self.kind, "kind")


@dataclass(frozen=True, slots=True, kw_only=True)
class Session:
    """A command that is run in a capsule, with the environment and limits of one Payload: the first by default."""

    id: str
    command: tuple[str, ...]
    payload: str = ""
    stdin: bool = False
    terminal: Terminal | None = None

    def __post_init__(self) -> None:
        check_token(self.id, "id")
        check_text(self.payload, "payload")
        check_command(self.command, "command")
        if not self.command:
            raise InvalidInput("must not be empty", "command")


@dataclass(frozen=True, slots=True, kw_only=True)
class Input:
    """Standard input for a capsule or for its `session`. `offset` counts earlier bytes, so a write can be retried.

    ends: no more input follows.
    terminal: the terminal's new size.
    hangs_up: ends the session, and drops its output.
    """

    session: str = ""
    offset: int = 0
    data: bytes = b""
    ends: bool = False
    terminal: Terminal | None = None
    hangs_up: bool = False

    def __post_init__(self) -> None:
        if self.session:
            check_token(self.session, "session")
        check_size(self.data, limits.INPUT_BYTES, "data")
