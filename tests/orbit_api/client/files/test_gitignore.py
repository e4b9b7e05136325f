"""An upload has the files that git would commit."""

import io
import random
import subprocess
import tarfile

import pytest

from orbit_api import InvalidInput, Upload

NAMES = ("a", "b.log", "c d", "#e", "!f", "é", "[g]", "h ", "A")
PIECES = ("*", "**", "?", "*.log", "[a-c]", "[!a]*", "[[:upper:]]", "\\#e", "\\!f", "\\[g]", "h\\ ", "a**", "[", *NAMES)


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


def git(folder, *words):
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "protocol.file.allow=always")
    return subprocess.check_output(["git", *identity, *words], cwd=folder, text=True, stderr=subprocess.DEVNULL)


def uploaded(folder):
    with Upload(folder) as upload, tarfile.open(fileobj=io.BytesIO(upload.part(0).data)) as tar:
        return {each.name for each in tar if not each.isdir()}


def fill(folder, rng, depth=3):
    folder.mkdir()
    for name in rng.sample(NAMES, 4):
        fill(folder / name, rng, depth - 1) if depth and rng.random() < 0.4 else (folder / name).touch()
    patterns = (
        rng.choice(["", "", "!"]) + rng.choice(["", "/"]) + "/".join(rng.choices(PIECES, k=rng.randint(1, 2)))
        for _ in range(rng.randint(0, 4))
    )
    (folder / ".gitignore").write_text("".join(each + rng.choice(["\n", "/\n", " \n", "\r\n"]) for each in patterns))


@pytest.mark.parametrize("seed", range(30))
def test_inside_a_repository_and_outside_one_it_has_what_git_adds(seed, tmp_path):
    fill(folder := tmp_path / "project", random.Random(seed))
    outside = uploaded(folder)
    git(folder, "init")
    inside = uploaded(folder)
    git(folder, "add", "--all")
    assert outside == inside == set(git(folder, "ls-files", "-z").split("\0")[:-1])


def test_the_users_global_rules_count_and_committed_files_go_whatever_ignores_them(write, tmp_path):
    write("config/git/ignore", ".envrc\n")
    for name in (".envrc", "data/small.csv", "data/big.csv", "data/more/big.csv", "main.py"):
        write(f"project/{name}", "")
    write("project/.gitignore", "data/\n")
    git(folder := tmp_path / "project", "init")
    git(folder, "add", "--force", "data/small.csv")
    assert uploaded(folder) == {".gitignore", "data/small.csv", "main.py"}
    assert uploaded(folder / "data") == {"small.csv"}
    assert uploaded(folder / "data/more") == {"big.csv"}
    with Upload(folder) as upload:
        assert upload.left_out == "left out 3 files that git ignores: '.envrc', 'data/big.csv', 'data/more/'"


def test_submodules_and_nested_repositories_go_by_their_own_rules(write, tmp_path):
    for name in ("library", "project/nested", "project"):
        write(f"{name}/.gitignore", "*.o\n" if name != "project" else "*.c\n")
        write(f"{name}/x.c", ""), write(f"{name}/x.o", "")
        git(tmp_path / name, "init")
    git(tmp_path / "library", "add", "--all"), git(tmp_path / "library", "commit", "-m", "first")
    git(tmp_path / "project", "submodule", "add", "../library")
    found = {each for each in uploaded(tmp_path / "project") if ".git" not in each}
    assert found == {"x.o", "library/x.c", "nested/x.c"}


def test_without_git_a_folder_goes_only_if_it_has_no_rules(write, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    write("project/main.py", "")
    assert uploaded(tmp_path / "project") == {"main.py"}
    write("project/sub/.gitignore", "secret\n")
    with pytest.raises(InvalidInput, match="git is needed"):
        Upload(tmp_path / "project")
