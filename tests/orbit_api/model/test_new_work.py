"""Flags, files and programs refuse the same work, for the same cause."""

import json

import pytest

from orbit_api import InvalidInput, Jobs, Kind, read_files

CASES = {
    "is not the name of an image": (["--image", "Bad Image"], {"image": "Bad Image"}, {}, {}),
    "is in bytes": (["--memory-limit", "512"], {"limits": {"memory": 512}}, {}, {}),
    "has a wildcard": (["--download", "*.pt"], {}, {"downloads": ["*.pt"]}, {}),
    "must be a full path": (["--workdir", "src"], {"working_dir": "src"}, {}, {}),
    "in the scratch folder": (
        ["--workdir", "/tmp", "--download", "a"],
        {"working_dir": "/tmp"},
        {"downloads": ["a"]},
        {},
    ),
    "a full path needs an image": (["--secret-file", "/k=s"], {"mounts": [{"secret": "s", "path": "/k"}]}, {}, {}),
    "before it has started": (
        ["--time-limit", "30s", "--signal", "USR1"],
        {},
        {"time_limit_s": 30, "warning": {"before_s": 60}},
        {},
    ),
    "cannot go with an array": (["-i", "--array", "0-3"], {"stdin": True}, {"array": "0-3"}, {}),
    "which stay where they are": (["--movable", "--after", "a"], {}, {}, {"movable": True, "after": ["a"]}),
}


@pytest.mark.slow
def test_flags_files_and_programs_agree(rig, write):
    for cause, (flags, payload, module, fields) in CASES.items():
        assert cause in rig.orbit("run", *flags, "true", code=125).stderr
        module = module | {"restart": "Never", "payloads": [{"command": ["true"]} | payload]}
        file = write("m.yaml", json.dumps({"kind": "Mission", "name": "m", "modules": [module]} | fields))
        for verb in ("apply", "submit"):
            said = rig.orbit(verb, "-f", file, code=1).stderr
            assert (cause in said, "m.yaml" in said) == (True, True)
        with pytest.raises(InvalidInput, match=cause):
            rig.client.apply(read_files(file).specs)
    with pytest.raises(InvalidInput, match="has a wildcard"):
        Jobs(rig.server.address).run(["true"], downloads=["*.pt"])
    assert not rig.client.snapshot(Kind.MISSION).missions
