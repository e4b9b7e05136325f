"""Secrets and ConfigMaps in a Slurm cluster: for each, a private folder with a file for each key."""

import base64
import shlex
from collections.abc import Iterator

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.model.keys import MissionKey
from orbit_api.model.secrets import WITHHELD, ConfigMap, Contents, Secret, ValuesRef

# `name` has the base64 of TEAM/NAME, and `data` the values.
_LIST = """
for folder in %s; do
    { read -r name <"$folder/name"; } 2>/dev/null && echo "$name" $(ls -A "$folder/data")
done
true
"""


def folder_of(team: str, ref: ValuesRef) -> str:
    """The folder of a Secret or ConfigMap, relative to the cluster's folder."""
    return f"values/{'secret' if ref.secret else 'config'}-{work_id(MissionKey(team, ref.secret or ref.config_map))}"


def ref_to(values: Secret | ConfigMap) -> ValuesRef:
    return ValuesRef(secret=values.name) if isinstance(values, Secret) else ValuesRef(config_map=values.name)


def put_script(root: str, values: Secret | ConfigMap) -> str:
    """A script that stores the values, and prints a line if they existed. Only the shell's builtin `echo` sees them."""
    folder, keys = f"{root}/{folder_of(values.team, ref_to(values))}", list(values.data)
    writes = (
        f"echo {base64.b64encode(value).decode()} | base64 -d >new.$$ && chmod 400 new.$$ && mv -f new.$$ data/{key}"
        for key, value in values.data.items()
    )
    others = shlex.join(word for key in keys for word in ("!", "-name", key))
    steps = [
        f"umask 077 && mkdir -p {folder}/data && cd {folder}",
        "{ [ ! -e name ] || echo was; }",
        *writes,
        f"find data -type f {others} -exec rm -f {{}} +",
        f"echo {base64.b64encode(f'{values.team}/{values.name}'.encode()).decode()} >name",
    ]
    return " &&\n".join(steps)


def list_script(root: str, folder: str = "values/secret-*") -> str:
    return _LIST % f"{root}/{folder}"


def listed_in(text: str) -> Iterator[Secret]:
    """Parses the output of `list_script` into Secrets that have keys but no values."""
    for name, *keys in map(str.split, text.splitlines()):
        team, _, name = base64.b64decode(name).decode().partition("/")
        yield Secret(name=name, team=team, data=Contents(dict.fromkeys(keys, b"")), sealed_by=WITHHELD)
