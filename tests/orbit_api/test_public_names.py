import inspect
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import orbit_api
from orbit_api import ConstellationClient, FleetClient, read_files, submit

# Programs are written against these. A name may be added, and never taken away.
PROMISED = Path(__file__).with_name("public_names.txt").read_text().split()


def own_types(hint):
    if isinstance(hint, type) and hint.__module__.startswith("orbit_api"):
        yield hint
    for argument in hint if isinstance(hint, list) else get_args(hint):
        yield from own_types(argument)


def test_every_promised_name_resolves():
    assert sorted(getattr(orbit_api, name).__name__ for name in dir(orbit_api)) == PROMISED


def test_all_that_a_call_returns_or_needs_built_is_public():
    methods = [each for client in (ConstellationClient, FleetClient) for each in inspect.getmembers(client)]
    returned, needed = set(), []
    for call in (read_files, submit, *(method for name, method in methods if not name.startswith("_"))):
        hints = get_type_hints(call)
        returned.update(own_types(hints.pop("return")))
        needed += own_types(list(hints.values()))
    for each in needed:
        needed += set(own_types(list(get_type_hints(each).values()))) - set(needed)
    assert len(needed) > 30
    assert {each.__name__ for each in (*returned, *needed)} - set(PROMISED) == set()


def test_the_clients_do_not_load_the_heavy_libraries():
    code = "import sys; from orbit_api import FleetClient, Question; print({'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
