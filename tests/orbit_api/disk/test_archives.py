import io
import os
import random
import subprocess
import tarfile

import pytest

from constellation.agent.image_layers import LayerUnpacker
from orbit_api import InvalidInput, TransferFailed, Upload
from orbit_api.disk.packing import pack
from orbit_api.disk.unpacking import Unpacker
from orbit_api.primitives import limits
from tests.harness.registry import HardLink, Link, tar_of


def listing(root):
    """What is in each file and link, and the mode of each file and folder."""
    found = {}
    for path in root.rglob("*"):
        mode = path.lstat().st_mode & 0o777
        content = Link(path.readlink()) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
        found[str(path.relative_to(root))] = content, mode
    return found


def names_in(folder):
    with Upload(folder) as upload, tarfile.open(fileobj=io.BytesIO(upload.part(0).data)) as tar:
        return {each.name for each in tar if not each.isdir()}


@pytest.fixture
def inside(tmp_path):
    (folder := tmp_path / "a" / "b" / "inside").mkdir(parents=True)
    return folder


def test_a_folder_comes_back_with_its_modes_and_links_and_its_digest_is_of_its_content(write, tmp_path, inside):
    write("p/bin/run", "#!/bin/sh").chmod(0o750)
    write(os.fsdecode(b"p/caf\xe9 " + b"x" * 150), "odd").chmod(0o400)
    (tmp_path / "p/empty").mkdir(0o555)
    (tmp_path / "p/python").symlink_to("/usr/bin/python3")
    (tmp_path / "p/up").symlink_to("..")
    expected = listing(tmp_path / "p")
    os.mkfifo(tmp_path / "p/pipe")
    with Upload(tmp_path / "p") as upload:
        Unpacker(inside).unpack(io.BytesIO(upload.part(0).data))
    assert listing(inside) == expected
    with Upload(inside) as again:
        assert again.digest == upload.digest
    (inside / "bin/run").chmod(0o700)
    with Upload(inside) as changed:
        assert changed.digest != upload.digest


def test_what_is_left_out_is_what_git_leaves_out(write, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "repo"], check=True)
    write("repo/.gitignore", "\ufeff*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n!build/no\r\ndata/**/raw\r\n# comment\r\n")
    write("repo/.git/info/exclude", "mine\n")
    write("repo/src/.gitignore", "!debug.log\n/here\n")
    for folder in ("", "src/", "src/deep/", "build/", "data/x/y/"):
        for name in ("a.log", "keep.log", "debug.log", "top", "here", "raw", "mine", "no", "main.py"):
            write(f"repo/{folder}{name}", "")
    for folder in (tmp_path / "repo", tmp_path / "repo/src"):
        listed = ["git", "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard"]
        assert names_in(folder) == set(subprocess.check_output(listed, cwd=folder, text=True).split())
    assert "main.py" in names_in(tmp_path / "repo/build")


def test_an_upload_past_the_limit_is_refused_before_it_is_read(write, tmp_path):
    os.truncate(write("p/data/huge.bin", ""), limits.ARCHIVE_BYTES + 1)
    with pytest.raises(InvalidInput, match=r"p: the files are more than the limit of 4Gi; 'data/huge\.bin' alone"):
        Upload(tmp_path / "p")
    with pytest.raises(InvalidInput, match="missing: there is no such folder"):
        Upload(tmp_path / "missing")


def test_packing_follows_no_link_on_the_way_to_a_path(write, tmp_path, inside):
    write("private/key", "secret")
    (inside / "out").symlink_to(tmp_path / "private")
    pack(inside, ["out/key", "nothing"], archive := io.BytesIO())
    assert b"secret" not in archive.getvalue()


def unpack_as_upload(folder, archive):
    Unpacker(folder).unpack(io.BytesIO(archive))


def unpack_as_layer(folder, archive):
    LayerUnpacker(folder).add_layer(io.BytesIO(archive))


@pytest.mark.parametrize("unpack", [unpack_as_upload, unpack_as_layer])
def test_no_archive_changes_anything_outside_its_folder(unpack, write, tmp_path):
    rng, refused = random.Random(0), 0
    write("outside/victim", "mine")
    before = listing(tmp_path / "outside")
    ways_out = [str(tmp_path / "outside"), "../outside", "../../outside", "..", "/", "a", "b/..", "a/b"]
    names = ["a", "b", "a/b", "a/victim", "b/victim", "a/b/victim", "a/.wh.victim", "a/.wh..wh..opq", "a/.wh...", "."]
    names += ["../outside/victim", str(tmp_path / "outside/victim")]
    for number in range(500):
        (folder := tmp_path / str(number)).mkdir()
        for _ in range(2):
            contents = [
                "theirs",
                None,
                *(kind(rng.choice(ways_out) + end) for kind in (Link, HardLink) for end in ("", "/victim")),
            ]
            try:
                unpack(
                    folder, tar_of([(rng.choice(names[: rng.choice([6, 12])]), rng.choice(contents)) for _ in range(3)])
                )
            except (TransferFailed, OSError):
                refused += 1
    assert listing(tmp_path / "outside") == before
    assert (tmp_path / "outside/victim").stat().st_nlink == 1
    assert {each.name for each in tmp_path.iterdir()} == {"outside", *map(str, range(500))}
    assert 100 < refused < 950


def test_layers_hide_replace_and_write_through_their_own_links(inside):
    for layer in (
        {"usr/lib/one": "1", "lib": Link("/usr/lib"), "gone/x": "", "opaque/old": "", "file": "", "tree/leaf": ""},
        {"lib/two": "2", ".wh.gone": "", "opaque/new": "", "opaque/.wh..wh..opq": "", "file": None, "tree": "now"},
        {"same": HardLink("lib/two")},
    ):
        unpack_as_layer(inside, tar_of(layer))
    files = {name: content for name, (content, _) in listing(inside).items() if content is not None}
    assert files == {
        "usr/lib/one": b"1",
        "usr/lib/two": b"2",
        "same": b"2",
        "lib": "/usr/lib",
        "opaque/new": b"",
        "tree": b"now",
    }


def test_an_archive_that_is_too_large_or_cut_short_is_refused(inside):
    with pytest.raises(TransferFailed, match="unpacks to more than 1Ki"):
        Unpacker(inside, most_bytes=1024).unpack(io.BytesIO(tar_of({"big": bytes(2000)})))
    with pytest.raises(TransferFailed, match="damaged"):
        unpack_as_upload(inside, tar_of({"big": bytes(2000)})[:1500])
