"""Finds a cluster and a user in kubeconfig files, by kubectl's rules."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from orbit_api.client.files.text import read_text
from orbit_api.primitives.errors import InvalidInput, quoted

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class _Dashed(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), populate_by_name=True)


class Plugin(BaseModel):
    """A program that gives credentials."""

    model_config = ConfigDict(alias_generator=to_camel)
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[dict[str, str]] | None = None
    provide_cluster_info: bool = False
    interactive_mode: str = ""
    install_hint: str = ""


class KubeCluster(_Dashed):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[dict[str, Any]] | None = None


class KubeUser(_Dashed):
    token: str = ""
    token_file: str = Field(default="", alias="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    acts_as: str = Field(default="", alias="as")
    as_groups: list[str] | None = None
    exec: Plugin | None = None
    auth_provider: dict[str, Any] | None = None


class Access(NamedTuple):
    """`context` is empty for a pod's service account. `source` names the files, for errors.

    `namespace` is for objects that name none.
    """

    context: str
    cluster: KubeCluster
    user: KubeUser
    source: str
    namespace: str = "default"


def find_access(kubeconfig: Path | None, context: str) -> Access:
    """Reads `kubeconfig`, else $KUBECONFIG, else ~/.kube/config. A pod with none uses its service account."""
    listed = list(filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep)))
    usual = [Path(each).expanduser() for each in listed or ["~/.kube/config"]]
    if files := [kubeconfig] if kubeconfig else [each for each in usual if each.exists()]:
        return _in_files(files, context)
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if listed or context or not host or not (SERVICE_ACCOUNT / "token").exists():
        raise InvalidInput("there is no such kubeconfig; give --kubeconfig", source=", ".join(map(str, usual)))
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    cluster = KubeCluster(server=server, certificate_authority=str(SERVICE_ACCOUNT / "ca.crt"))
    return Access("", cluster, KubeUser(tokenFile=str(SERVICE_ACCOUNT / "token")), str(SERVICE_ACCOUNT))


def _in_files(files: Sequence[Path], context: str) -> Access:
    """The first file to set a value or define a name wins. No message quotes a value, since the files hold secrets."""
    found: dict[str, dict[str, dict[str, Any]]] = {"context": {}, "cluster": {}, "user": {}}
    for file in files:
        try:
            config = yaml.safe_load(read_text(file)) or {}
            context = context or str(config.get("current-context") or "")
            for kind, by_name in found.items():
                for entry in config.get(f"{kind}s") or ():
                    by_name.setdefault(str(entry["name"]), _beside(file, entry.get(kind) or {}))
        except (yaml.YAMLError, RecursionError):
            raise InvalidInput("is not valid YAML", source=str(file)) from None
        except (AttributeError, KeyError, TypeError):
            raise InvalidInput("cannot be used: it is not a kubeconfig", source=str(file)) from None
    source = ", ".join(map(str, files))

    def named(kind: str, name: object) -> dict[str, Any]:
        if (entry := found[kind].get(str(name))) is None:
            lacks = f"no {kind} {quoted(name)}" if name else f"no current {kind}; give --context"
            raise InvalidInput(f"cannot be used: it has {lacks}", source=source)
        return entry

    chosen = named("context", context)
    try:
        user = KubeUser.model_validate(named("user", chosen["user"]) if chosen.get("user") else {})
        cluster = KubeCluster.model_validate(named("cluster", chosen.get("cluster")))
        return Access(context, cluster, user, source, str(chosen.get("namespace") or "default"))
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidInput(
            f"cannot be used: {'.'.join(map(str, first['loc']))}: {first['msg']}", source=source
        ) from None


def _beside(file: Path, entry: dict[str, Any]) -> dict[str, Any]:
    """The entry without null values, and with its paths resolved against the folder of its file."""
    folder, entry = file.absolute().parent, {key: value for key, value in entry.items() if value is not None}
    entry |= {key: str(folder / entry[key]) for key in _PATH_KEYS if entry.get(key)}
    if os.sep in (command := entry.get("exec", {}).get("command", "")):
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry
