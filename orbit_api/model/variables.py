"""The kubelet's rule for variables in a container's command and environment."""

import re
from collections.abc import Callable

_TOKEN = re.compile(r"\$\$|\$\(([^)]*)(\)?)|\$")


def expanded(text: str, value_of: Callable[[str], str | None], literal: Callable[[str], str] = str) -> str:
    """Replaces $(NAME) with the variable's value, if it has one, and $$ with $. `literal` is applied to other text."""

    def filled(token: re.Match[str]) -> str:
        if token[1] is None:
            return literal("$")
        if not token[2]:  # The parenthesis is never closed.
            return literal(token[0].replace("$$", "$"))
        return literal(token[0]) if (value := value_of(token[1])) is None else value

    return _TOKEN.sub(filled, text)


def escaped(text: str) -> str:
    """Escapes dollar signs, so that `expanded` returns the original text."""
    return text.replace("$", "$$")
