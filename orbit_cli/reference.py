"""Prints the manual's reference of commands and flags. `make docs` saves it as docs/reference/commands.md."""

from collections.abc import Iterator
from typing import Any

from orbit_cli.main import TASKS, command_tree

_PREAMBLE = """\
# Commands

This page is generated from the commands' own `--help`. [Conventions](conventions.md) has what all of them share.
"""


def page() -> str:
    root = command_tree()
    lines = [_PREAMBLE]
    for task, names in TASKS.items():
        lines.append(f"## {task}\n")
        for name in names.split():
            lines.extend(_sections(root.commands[name], f"orbit {name}"))
    return "\n".join(lines)


def _sections(command: Any, words: str) -> Iterator[str]:
    if subcommands := getattr(command, "commands", None):
        for name, each in subcommands.items():
            yield from _sections(each, f"{words} {name}")
    else:
        context = command.context_class(command, info_name=words, terminal_width=120, max_content_width=120)
        yield f"### {words}\n\n```console\n{command.get_help(context)}\n```\n"


if __name__ == "__main__":
    print(page(), end="")
