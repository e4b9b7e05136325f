"""Layers unpack as they do with umoci."""

import io
import json
import random
import subprocess

import pytest

from constellation.agent.image_layers import LayerUnpacker
from tests.harness.lab import program
from tests.harness.registry import HardLink, Link, tar_of


def unpacked(folder, layers):
    folder.mkdir()
    unpacker = LayerUnpacker(folder)
    for layer in layers:
        unpacker.add_layer(io.BytesIO(tar_of(layer)))
    return contents(folder)


def contents(folder):
    def content(path):
        return Link(path.readlink()) if path.is_symlink() else None if path.is_dir() else path.read_bytes()

    return {str(each.relative_to(folder)): content(each) for each in folder.rglob("*")}


@pytest.mark.parametrize("lower", [Link("kept"), "a file"])
def test_an_opaque_folder_replaces_a_link_or_a_file(tmp_path, lower):
    layers = [{"kept": None, "kept/x": "x", "a": lower}, {"a": None, "a/.wh..wh..opq": "", "a/new": "n"}]
    assert unpacked(tmp_path / "root", layers) == {"kept": None, "kept/x": b"x", "a": None, "a/new": b"n"}


def test_an_opaque_whiteout_does_the_same_wherever_it_stands(tmp_path):
    lower = {"real": None, "real/f": "f", "l": Link("real"), "p": None, "p/l": Link("../real")}
    upper = {"l/.wh..wh..opq": "", "l": None, "p/l/new": "n", "p/.wh..wh..opq": ""}
    expected = {"real": None, "real/f": b"f", "l": None, "p": None, "p/l": None, "p/l/new": b"n"}
    assert unpacked(tmp_path / "root", [lower, upper]) == expected


def random_layer(rng, within="", depth=2):
    """Each folder comes before what is in it, and a whiteout may come anywhere in its folder."""
    groups = [[(f"{within}.wh..wh..opq", "")]] * (rng.random() < 0.25 and bool(within))
    for name in rng.sample("abcd", rng.randint(1, 3)):
        path, roll = within + name, rng.random()
        if roll < 0.45 and depth:
            groups.append([(path, None), *random_layer(rng, f"{path}/", depth - 1)])
        elif roll < 0.6:
            groups.append([(path, Link(rng.choice(["a", "/b", "../c", "/a/d", ".."])))])
        elif roll < 0.75:
            groups.append([(f"{within}.wh.{name}", "")])
        else:
            groups.append([(path, str(rng.random())), *[(f"{path}2", HardLink(path))] * (roll > 0.95)])
    rng.shuffle(groups)
    return [entry for group in groups for entry in group]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_random_layers_give_the_same_files_as_with_umoci(seed, tmp_path):
    rng = random.Random(seed)

    def umoci(*words):
        subprocess.run([program("umoci"), *map(str, words)], check=True, cwd=tmp_path)

    umoci("init", "--layout", "layout")
    for number in range(25):
        layers, image = [random_layer(rng) for _ in range(4)], f"layout:{number}"
        umoci("new", "--image", image)
        for layer in layers:
            (tmp_path / "layer.tar").write_bytes(tar_of(layer))
            umoci("raw", "add-layer", "--image", image, "layer.tar")
        umoci("raw", "unpack", "--rootless", "--image", image, f"theirs-{number}")
        ours = unpacked(tmp_path / f"ours-{number}", layers)
        assert ours == contents(tmp_path / f"theirs-{number}"), json.dumps(layers)
