"""Whether the release's user docs show something. Only what they show is promised to programs."""

import re
import subprocess
from functools import cache

from tests.release.install import RELEASE, ROOT

FOR_DEVELOPERS = ("docs/architecture.md", "docs/ledger.md", "docs/testing.md", "docs/performance.md")


@cache
def lines_of_code():
    """For each line of the docs, the words that it shows as code."""
    pages = "README.md", "docs/*.md", "deploy", "examples", *(f":!{each}" for each in FOR_DEVELOPERS)
    text = subprocess.check_output(["git", "grep", "-I", "", RELEASE, "--", *pages], cwd=ROOT, text=True)
    lines, in_block = [], False
    for _, path, line in (each.split(":", 2) for each in text.splitlines()):
        in_block ^= line.startswith("```")
        code = line if in_block or not path.endswith(".md") else " ".join(re.findall("`([^`]*)`", line))
        lines.append({*re.findall(r"[\w-]+", code), *code.split()})
    return lines


def shown(*words):
    """Together on one line."""
    return any(each.issuperset(words) for each in lines_of_code())


def is_documented(kind, line):
    """`line` is one of those that `surface.py` finds."""
    if kind == "flags":
        if default := re.fullmatch(r".* (\S+) is (.*) by default", line):
            return shown(*default.groups())
        variables = ("--" + each.lower().replace("_", "-") for each in re.findall(r"\$ORBIT_(\w+)", line))
        return all(map(shown, (*re.findall(r" (--?\w\S*)", line), *variables)))
    if kind == "python":  # Every exported name counts, and so does each member of an enum.
        return " = " in line or all(map(shown, re.findall(r"\w+", line.partition(")")[0])[1:]))
    if kind == "json_keys":
        return all(map(shown, re.findall(r"\w+", line.partition(": ")[2].rpartition(" ")[0])[-1:]))
    if kind == "metrics":
        name = re.search(r"orbit_\w+", line)[0]
        return any(shown(name + ending) for ending in ("", "_total", "_bucket"))
    return not line.startswith("Agents.")  # Of exit codes and RPCs, only the agents' own service is not for users.
