"""Which files of a folder git would leave out."""

from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from orbit_api.primitives.errors import InvalidInput


class _Rules(NamedTuple):
    folder: Path
    spec: GitIgnoreSpec


class GitIgnore:
    """Goes by the `.gitignore` files in the folder, and those above it as far as the root of its repository."""

    def __init__(self, root: Path) -> None:
        self._root = root = root.resolve()
        top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
        above = [each for each in reversed(root.parents) if each.is_relative_to(top)]
        outer = _rules_in(top, ".git/info/exclude") + [rules for each in above for rules in _rules_in(each)]
        # A folder that is itself ignored was named on purpose, so what ignores it does not count.
        self._outer = [] if _matches(outer, root, is_folder=True) else outer
        self._by_folder: dict[Path, list[_Rules]] = {}

    def __call__(self, name: str, is_folder: bool) -> bool:
        path = self._root / name
        return path.name == ".git" or _matches(self._rules_for(path.parent), path, is_folder=is_folder)

    def _rules_for(self, folder: Path) -> list[_Rules]:
        if folder not in self._by_folder:
            outer = self._outer if folder == self._root else self._rules_for(folder.parent)
            self._by_folder[folder] = outer + _rules_in(folder)
        return self._by_folder[folder]


def _rules_in(folder: Path, name: str = ".gitignore") -> list[_Rules]:
    if not (file := folder / name).is_file():
        return []
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
    try:
        return [_Rules(folder, GitIgnoreSpec.from_lines(lines))]
    except ValueError as error:
        raise InvalidInput(str(error), source=str(file)) from None


def _matches(rules: list[_Rules], path: Path, *, is_folder: bool) -> bool:
    """The nearest file that has a say decides."""
    for folder, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
