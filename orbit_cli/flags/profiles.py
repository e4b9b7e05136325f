"""Saved defaults for a client's flags. A flag or variable that is given wins over them."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from orbit_api.model.keys import DEFAULT_TEAM
from orbit_cli.flags import connect, options
from orbit_cli.flags.profile_file import Profiles

_LISTS = ("fleet", "constellation", "kube_context", "slurm")


def _take_defaults(context: typer.Context, name: str) -> str:
    profiles = Profiles.read()
    if name or profiles.current:
        saved = profiles.named(name or profiles.current).items()
        context.default_map = {flag: [value] if flag in _LISTS else value for flag, value in saved}
    return name


_Profile = Annotated[
    str, typer.Option("--profile", is_eager=True, callback=_take_defaults, help="Saved addresses and certificates.")
]


_Flags = dict[str, tuple[Any, Any]]  # By parameter: its default and its annotation.
_CLIENT_FLAGS: _Flags = {"certs": (None, options.Certs), "profile": ("", _Profile)}
_DISCOVERY_FLAGS = {
    "context": (None, typer.Context),
    "constellation": (None, options.Constellations),
    "fleet": (None, options.Planes),
    "state_dir": (None, options.StateDir),
}
_OTHER_CLUSTER_FLAGS = {
    "kube_context": (None, options.KubeContexts),
    "kubeconfig": (None, options.Kubeconfig),
    "slurm": (None, options.SlurmHosts),
    "files_store": ("", options.FilesStore),
}
_SENDING_FLAGS = {"default_image": ("", options.DefaultImage), "files_image": ("", options.FilesImage)}


def as_client(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command --certs and --profile."""
    return _with_flags(command, _CLIENT_FLAGS)


def as_client_of_any_cluster(command: Callable[..., None], more: _Flags | None = None) -> Callable[..., None]:
    """Also gives a command the flags for Kubernetes and Slurm, and `more` flags that it reads from its context."""
    return _with_flags(command, (more or {}) | _OTHER_CLUSTER_FLAGS | _CLIENT_FLAGS)


def as_sender(command: Callable[..., None]) -> Callable[..., None]:
    """Also gives a command the flags for creating work in Kubernetes."""
    return as_client_of_any_cluster(command, _SENDING_FLAGS)


def _with_flags(command: Callable[..., None], flags: _Flags) -> Callable[..., None]:
    """A command that takes a `discovery` also gets the flags that make one."""
    signature = inspect.signature(command)
    own = {name: each for name, each in signature.parameters.items() if name != "discovery"}
    discovers = len(own) < len(signature.parameters)
    flags = {
        name: each for name, each in {**(_DISCOVERY_FLAGS if discovers else {}), **flags}.items() if name not in own
    }

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        contexts, hosts = tuple(options.split(given.get("kube_context"))), options.slurm_hosts(given.get("slurm"))
        state_dir = given.get("state_dir")
        choices = (given.get(name, "") for name in ("files_store", *_SENDING_FLAGS))
        connect.use(connect.Credentials(given["certs"], given.get("kubeconfig"), contexts, hosts, state_dir, *choices))
        if contexts and given.get("team") == DEFAULT_TEAM and not options.is_given(given["context"], "team"):
            given["team"] = given["context"].params["team"] = connect.namespace_named(given["context"]) or DEFAULT_TEAM
        arguments = {name: given[name] for name in own}
        if discovers:
            arguments["discovery"] = connect.discovery(given["context"], given["fleet"], given["constellation"])
        command(**arguments)

    extras = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        for name, (default, annotation) in flags.items()
    ]
    wrapped.__signature__ = signature.replace(parameters=[*own.values(), *extras])  # type: ignore[attr-defined]
    wrapped.__annotations__ = {each.name: each.annotation for each in (*own.values(), *extras)}
    return wrapped
