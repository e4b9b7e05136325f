"""`orbit kubernetes report` and `orbit slurm report`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from orbit_api.primitives.address import DEFAULT_FLEET
from orbit_api.primitives.errors import OrbitError
from orbit_cli.flags import options, times
from orbit_cli.flags.server_options import (
    Http,
    Insecure,
    KeepLabel,
    Label,
    MaxUnreadyPercent,
    ReportEvery,
    certs_in,
    label_keys,
)

Name = Annotated[str, Option(help="Its name in the fleet.")]
Maintenance = Annotated[str, Option(metavar="REASON", help="Report it as degraded, so that it gets no hints.")]
AcceptWork = Annotated[bool, Option(help="Tell clients that they may send it work, with their own credentials.")]


def report_kubernetes(
    command: typer.Context,
    name: Name,
    kubeconfig: Annotated[
        Path | None, Option(help="[default: $KUBECONFIG, or else ~/.kube/config, or else the pod's service account]")
    ] = None,
    context: Annotated[str, Option(help="The kubeconfig's context. [default: its current one]")] = "",
    fleet: options.Planes = None,
    label: Label = None,
    advertise_context: Annotated[
        str, Option(metavar="CONTEXT", help="Its context as users know it, for `hint -o context`. [default: --context]")
    ] = "",
    cluster_id: Annotated[str, Option(help="For a copy of another cluster. [default: the UID of kube-system]")] = "",
    keep_label: KeepLabel = None,
    pools: Annotated[Path | None, Option(help="A YAML file of the nodes that its autoscaler could add.")] = None,
    extended_resource_toleration: Annotated[
        bool | None, Option(help="Whether the cluster runs that admission plugin. [default: yes on EKS, GKE and AKS]")
    ] = None,
    accept_work: AcceptWork = False,
    maintenance: Maintenance = "",
    team_label: Annotated[str, Option(help="The label of a namespace that names its team.")] = "orbit/team",
    report_every: ReportEvery = "5s",
    max_unready_percent: MaxUnreadyPercent = 50,
    http: Http = "",
    certs: options.Certs = None,
    insecure: Insecure = False,
) -> None:
    """Report a Kubernetes cluster to the fleet. It only reads, and the plane never sees its credentials.

    Example: orbit kubernetes report --name prod-eu --kubeconfig ~/.kube/config --fleet 127.0.0.1:7400
    """
    import asyncio

    from orbit_api.net.logs import configure_logs
    from orbit_api.reporting.standalone import serve

    try:
        from orbit_api.client.kubernetes.reporter.pools import read_pools
        from orbit_api.client.kubernetes.reporter.source import ReporterSettings, open_source
    except ModuleNotFoundError:
        raise OrbitError(
            "this needs the kubernetes extra; pip install the wheel, or '.' in a clone, with [kubernetes] after it"
        ) from None
    settings = ReporterSettings(
        **_shared_settings(command.params, certs),
        kubeconfig=kubeconfig,
        context=context,
        team_label=team_label,
        cluster_id=cluster_id,
        advertised_context=advertise_context,
        pools=read_pools(pools) if pools else (),
        tolerates_extended_resources=extended_resource_toleration,
    )
    configure_logs()
    asyncio.run(serve(settings, lambda: open_source(settings)))


def report_slurm(
    command: typer.Context,
    name: Name,
    fleet: options.Planes = None,
    label: Label = None,
    accept_work: AcceptWork = True,
    partition: Annotated[list[str] | None, Option(help="Report only this partition. Repeatable.")] = None,
    images: Annotated[
        bool | None, Option(help="Whether its users have Apptainer. [default: whether a login shell here finds it]")
    ] = None,
    keep_label: KeepLabel = None,
    maintenance: Maintenance = "",
    report_every: ReportEvery = "5s",
    poll_every: Annotated[
        str, Option(help="The shortest time between polls of Slurm. [default: 3 reports, and 1s or more]")
    ] = "",
    max_unready_percent: MaxUnreadyPercent = 50,
    http: Http = "",
    certs: options.Certs = None,
    insecure: Insecure = False,
) -> None:
    """Report a Slurm cluster to the fleet. Run it as any user, on a machine where sinfo and squeue work.

    Example: orbit slurm report --name hpc --fleet 127.0.0.1:7400
    """
    import asyncio
    import shutil
    from contextlib import nullcontext

    from orbit_api.client.slurm.reporter.source import SlurmSettings, SlurmSource
    from orbit_api.net.logs import configure_logs
    from orbit_api.reporting.standalone import serve

    shared = _shared_settings(command.params, certs)
    poll_every_s = times.seconds(poll_every, "--poll-every") if poll_every else 3 * shared["report_every_s"]
    settings = SlurmSettings(
        **shared, poll_every_s=poll_every_s, partitions=options.split(partition), runs_images=images
    )
    if missing := [each for each in ("sinfo", "squeue", "scontrol") if not shutil.which(each)]:
        raise OrbitError(f"this needs Slurm's commands, and {missing[0]} is not on the PATH")
    configure_logs()
    asyncio.run(serve(settings, lambda: nullcontext(SlurmSource(settings))))


def _shared_settings(flags: dict[str, Any], certs: Path | None) -> dict[str, Any]:
    return {
        **{name: flags[name] for name in ("name", "maintenance", "max_unready_percent", "insecure")},
        "planes": options.addresses(flags["fleet"], "--fleet") or [DEFAULT_FLEET],
        "labels": options.labels(flags["label"], "--label"),
        "kept_labels": label_keys(flags["keep_label"]),
        "report_every_s": times.seconds(flags["report_every"], "--report-every"),
        "certs": certs_in(certs),
        "http": flags["http"] and options.address(flags["http"], "--http"),
        "accepts_work": flags["accept_work"],
    }
