"""Which files of a folder git would leave out. Git itself is asked."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path, PurePosixPath

from orbit_api.primitives.errors import InvalidInput

_MOST_COUNTED = 100_000
_TIMEOUT_S = 300
# Inside a git hook, these variables point to the hook's own repository.
_OWN_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitIgnore:
    """Keeps the files that are committed or that `git add` would add. A submodule follows its own rules.

    Outside a repository, or in a folder that its repository ignores, only the folder's own ignore files and the user's
    global ignore files apply.
    """

    def __init__(self, root: Path) -> None:
        self._root = root = root.resolve()
        self._kept: set[str] = set()
        self._ignored_folders: set[str] = set()
        self._left_out: dict[str, bool] = {}  # Whether each path is a folder.
        in_repository = any((each / ".git").exists() for each in (root, *root.parents))
        self._keeps_all = not in_repository and not shutil.which("git") and not any(root.rglob(".gitignore"))
        if in_repository and not self._is_ignored_as_a_whole():
            self._ask("")
        elif not self._keeps_all:
            with tempfile.TemporaryDirectory() as empty:
                _git(root, "init", "--quiet", "--bare", "--template=", empty)
                self._ask("", f"--git-dir={empty}", f"--work-tree={root}")

    def __call__(self, name: str, is_folder: bool) -> bool:
        if name.rpartition("/")[2] == ".git":
            return True
        if self._keeps_all or name in self._kept or (is_folder and name not in self._ignored_folders):
            return False
        self._left_out[name] = is_folder
        return True

    def left_out(self) -> str:
        """A line for the user about the files that were left out so far. Empty if there are none."""
        names, count = [], 0
        for name, is_folder in self._left_out.items():
            before = count
            for _, _, files in os.walk(self._root / name) if is_folder else [("", [], [name])]:
                if (count := count + len(files)) > _MOST_COUNTED:
                    break
            names += [name + "/" * is_folder] * (count > before)
        amount = f"more than {_MOST_COUNTED:,}" if count > _MOST_COUNTED else f"{count:,}"
        listed = ", ".join([*map(repr, names[:3]), *["..."] * bool(names[3:])])
        return f"left out {amount} file{'s' * (count > 1)} that git ignores: {listed}" if count else ""

    def _is_ignored_as_a_whole(self) -> bool:
        """Whether git ignores the root itself, which the user then named on purpose.

        False if it has committed files.
        """
        return not (self._root / ".git").exists() and bool(_git(self._root, "check-ignore", ".", codes=(0, 1)))

    def _ask(self, within: str, *repository: str) -> None:
        def listed(*flags: str) -> list[str]:
            said = _git(self._root / within, *repository, "ls-files", "-z", "--others", "--exclude-standard", *flags)
            return [str(PurePosixPath(within, os.fsdecode(each))) for each in said.split(b"\0") if each]

        self._ignored_folders.update(listed("--ignored", "--directory"))
        for name in listed("--cached"):
            if (self._root / name / ".git").exists() and not (self._root / name).is_symlink() and name != within:
                self._ask(name)
            while name and name not in self._kept:
                self._kept.add(name)
                name = name.rpartition("/")[0]


def _git(folder: Path, *words: str, codes: tuple[int, ...] = (0,)) -> bytes:
    variables = {name: value for name, value in os.environ.items() if name not in _OWN_VARIABLES}
    try:
        done = subprocess.run(["git", *words], cwd=folder, env=variables, capture_output=True, timeout=_TIMEOUT_S)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InvalidInput(f"git is needed to tell which files to leave out: {error}", source=str(folder)) from None
    if done.returncode not in codes:
        said = " ".join(done.stderr.decode(errors="replace").split())[:400]
        raise InvalidInput(f"git cannot tell which files to leave out: {said}", source=str(folder))
    return done.stdout
