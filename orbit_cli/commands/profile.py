"""`orbit profile`."""

from typing import Annotated

import typer

from orbit_api.primitives.checks import check_name
from orbit_cli.display.output import pairs, show, show_json, show_table
from orbit_cli.flags import connect, options
from orbit_cli.flags.profile_file import FLAGS, Profiles


def save(
    name: str,
    fleet: options.Planes = None,
    constellation: options.Constellations = None,
    certs: options.Certs = None,
    team: Annotated[str, typer.Option(help="The team.")] = "",
    kube_context: options.KubeContexts = None,
    kubeconfig: options.Kubeconfig = None,
    slurm: options.SlurmHosts = None,
    files_store: options.FilesStore = "",
    default_image: options.DefaultImage = "",
    files_image: options.FilesImage = "",
) -> None:
    """Save addresses and certificates under a name, and use them from now on.

    Example: orbit profile save lab --constellation eu-1.example.org:7401 --certs ~/ml --team ml
    """
    check_name(name, "NAME")
    connect.use(connect.Credentials(certs, files_store=files_store))
    values = {
        "fleet": ",".join(options.addresses(fleet, "--fleet")),
        "constellation": ",".join(options.addresses(constellation, "--constellation")),
        "certs": str(certs.absolute()) if certs else "",
        "team": team,
        "kube_context": ",".join(options.split(kube_context)),
        "kubeconfig": str(kubeconfig.absolute()) if kubeconfig else "",
        "slurm": pairs(options.slurm_hosts(slurm)),
        "files_store": files_store,
        "default_image": default_image,
        "files_image": files_image,
    }
    profiles = Profiles.read()
    profiles.saved[name], profiles.current = {flag: value for flag, value in values.items() if value}, name
    profiles.write()
    show(f"Profile {name} is saved and in use")


def use(name: Annotated[str, typer.Argument(help="Left out, no profile is used.")] = "") -> None:
    """Choose the profile that commands use when they are given no --profile.

    Example: orbit profile use lab
    """
    profiles = Profiles.read()
    if name:
        profiles.named(name)
    profiles.current = name
    profiles.write()
    show(f"Profile {name} is in use" if name else "No profile is in use")


def delete(name: str) -> None:
    """Forget a profile. Its certificates stay where they are.

    Example: orbit profile delete lab
    """
    profiles = Profiles.read()
    profiles.named(name)
    del profiles.saved[name]
    profiles.current = "" if profiles.current == name else profiles.current
    profiles.write()
    show(f"Profile {name} deleted")


def list_profiles(output: options.Format = options.Output.TABLE) -> None:
    """List the saved profiles.

    Example: orbit profile list
    """
    profiles = Profiles.read()
    rows: list[dict[str, object]] = [
        {"name": name, "current": name == profiles.current, **dict.fromkeys(FLAGS, ""), **saved}
        for name, saved in profiles.saved.items()
    ]
    if output is options.Output.JSON:
        show_json(rows)
    else:
        show_table(rows, empty="no profile is saved")
