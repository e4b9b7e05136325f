"""The kubelet's rule for variables in a container's command and environment."""

import re
from collections.abc import Callable

_TOKEN = re.compile(r"\$\$|\$\(([^)]*)(\)?)|\$")


def expanded(text: str, value_of: Callable[[str], str | None], literal: Callable[[str], str] = str) -> str:
    """$(NAME) is a variable's value, if it has one, and $$ is a dollar sign. `literal` is applied to all else."""

    def filled(token: re.Match[str]) -> str:
        if token[1] is None:
            return literal("$")
        if not token[2]:  # It is never closed.
            return literal(token[0].replace("$$", "$"))
        return literal(token[0]) if (value := value_of(token[1])) is None else value

    return _TOKEN.sub(filled, text)


def escaped(text: str) -> str:
    """What `expanded` makes this text of."""
    return text.replace("$", "$$")
