"""`orbit fleet serve` and `orbit constellation serve`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from orbit_api.primitives.address import DEFAULT_CONSTELLATION, DEFAULT_FLEET, is_loopback
from orbit_api.primitives.checks import check_name
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.output import counted, note
from orbit_cli.flags import options, spec_files, times
from orbit_cli.flags.server_options import (
    ORDER_HELP,
    POLICY_HELP,
    Etcd,
    EtcdCerts,
    Http,
    Insecure,
    KeepLabel,
    Label,
    Listen,
    MaxUnreadyPercent,
    ReportEvery,
    certs_in,
    etcd_members,
    known_order,
    known_policy,
    label_keys,
)


def serve_fleet(
    listen: Listen = DEFAULT_FLEET,
    stale_after: Annotated[str, Option(help="The silence after which a Constellation is unreachable.")] = "15s",
    forget_after: Annotated[str, Option(help="The silence after which a cluster is forgotten.")] = "1h",
    intent_ttl: Annotated[str, Option(help="How long an unused intent counts.")] = "30s",
    budgets: Annotated[Path | None, Option(help="A YAML file of teams' budgets. SIGHUP reloads it.")] = None,
    expect: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="Clusters to show as missing while they have not reported.")
    ] = None,
    http: Http = "",
    certs: options.Certs = None,
    insecure: Insecure = False,
    allow_group: Annotated[
        list[str] | None, Option(metavar="GROUP", help="A Unix group whose members may report on loopback. Repeatable.")
    ] = None,
) -> None:
    """Serve a fleet plane.

    Example: orbit fleet serve --listen 127.0.0.1:7400 --budgets budgets.yaml
    """
    import asyncio

    from fleet.core.plane import PlaneTiming
    from fleet.server.serve import serve
    from orbit_api.client.files.budgets import read_budgets
    from orbit_api.net.logs import configure_logs

    for name in options.split(expect):
        check_name(name, "--expect")
    timing = PlaneTiming(
        stale_after_s=times.seconds(stale_after, "--stale-after"),
        forget_after_s=times.seconds(forget_after, "--forget-after"),
        intent_ttl_s=times.seconds(intent_ttl, "--intent-ttl"),
    )
    configure_logs()
    asyncio.run(
        serve(
            options.address(listen, "--listen"),
            http and options.address(http, "--http"),
            timing,
            partial(read_budgets, budgets) if budgets else None,
            certs_in(certs),
            insecure=insecure,
            allowed_groups=options.split(allow_group),
            expected=options.split(expect),
        )
    )


def serve_constellation(
    name: Annotated[str, Option(help="Its name in the fleet.")],
    listen: Listen = DEFAULT_CONSTELLATION,
    fleet: Annotated[list[str] | None, Option(metavar="HOST:PORT", help="A plane to report to. Repeatable.")] = None,
    nodes: Annotated[
        list[Path] | None, Option(metavar="PATH", help="A file of declared nodes, applied at start.")
    ] = None,
    data_dir: Annotated[Path | None, Option(help="For the journal. [default: in the user's state directory]")] = None,
    no_journal: Annotated[bool, Option("--no-journal", help="Keep nothing: all is lost when it stops.")] = False,
    etcd: Etcd = None,
    etcd_certs: EtcdCerts = None,
    advertise: Annotated[str, Option(metavar="HOST:PORT", help="The address for clients, if not --listen.")] = "",
    replaces_ledger: Annotated[
        list[str] | None, Option(metavar="ID", help="The id of a lost ledger, whose work agents are to stop.")
    ] = None,
    label: Label = None,
    keep_label: KeepLabel = None,
    report_every: ReportEvery = "5s",
    collect_every: Annotated[str, Option(help="The time between each agent's reports.")] = "15s",
    lost_after: Annotated[
        str,
        Option(
            help="The silence after which a node is lost, and its services move. [default: 20 reports, at least 10s]"
        ),
    ] = "",
    keep_finished: Annotated[str, Option(help="How long finished jobs are listed, and keep their names.")] = "24h",
    keep_history: Annotated[str, Option(help="How long the record of ended work is kept.")] = "366d",
    history_size: Annotated[str, Option(help="The most disk for history. The oldest runs are dropped.")] = "256Mi",
    files_dir: Annotated[Path | None, Option(help="For uploads, results and logs. [default: in --data-dir]")] = None,
    files_store: Annotated[
        str, Option(metavar="s3://BUCKET/PREFIX", help="Keep files in a bucket, and a cache in --files-dir.")
    ] = "",
    files_size: Annotated[str, Option(help="The most room for files. [default: their disk, less a reserve]")] = "",
    keep_files: Annotated[str, Option(help="How long a file is kept after its last use.")] = "30d",
    secret_key: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A key to encrypt Secrets with. Repeat it to give earlier keys.")
    ] = None,
    notify: Annotated[
        str, Option(metavar="COMMAND", help="A command to run for each notice. It reads a line of JSON.")
    ] = "",
    policy: Annotated[str, Option(help=POLICY_HELP)] = "pack",
    order: Annotated[str, Option(help=ORDER_HELP)] = "fair",
    reserve_after: Annotated[
        str, Option(help="The wait after which work with no time limit gets a reservation.")
    ] = "5m",
    max_unready_percent: MaxUnreadyPercent = 50,
    http: Http = "",
    certs: Annotated[
        str,
        Option(
            metavar="DIR|auto", help="For mutual TLS: a folder, or auto for its own CA. [default: auto beyond loopback]"
        ),
    ] = "",
    certs_valid_for: Annotated[
        str, Option(help="With auto: how long a certificate lasts unless it is renewed.")
    ] = "365d",
    enrol_listen: Annotated[
        str, Option(metavar="HOST:PORT", help="With auto: where tokens are used. [default: 100 above --listen]")
    ] = "",
    fleet_certs: Annotated[
        Path | None, Option(metavar="DIR", help="For reports to planes. [default: --certs, unless that is auto]")
    ] = None,
    insecure: Insecure = False,
    allow_group: Annotated[
        list[str] | None,
        Option(metavar="GROUP", help="A Unix group whose members are its team's users, on loopback. Repeatable."),
    ] = None,
    local_listen: Annotated[
        str, Option(metavar="HOST:PORT", help="With --certs: a loopback port for this machine's accounts.")
    ] = "",
) -> None:
    """Serve one cluster: its ledger, scheduler and reporter.

    Example: orbit constellation serve --name eu-1 --fleet 127.0.0.1:7400 --nodes nodes.csv --data-dir eu-1
    """
    import asyncio

    from constellation.core.timing import Timing
    from constellation.server.sealing import Keyring
    from constellation.server.serve import serve
    from constellation.server.settings import Settings, usual_data_dir
    from orbit_api.client.files.tables import Table
    from orbit_api.model.node import Node
    from orbit_api.net.logs import configure_logs
    from orbit_api.rules.resources import MEMORY

    if no_journal and (data_dir or etcd):
        raise InvalidInput("cannot go with --data-dir or --etcd", "--no-journal")
    specs = spec_files.specs_in(nodes, table=Table.NODES) if nodes else []
    declared = [spec for spec in specs if isinstance(spec, Node)]
    if specs and not declared:
        raise InvalidInput("holds no nodes", source=", ".join(map(str, nodes or ())))
    if others := len(specs) - len(declared):
        note(f"warning: --nodes takes only nodes; use `orbit apply` for the other {counted(others, 'object')}")
    listen = options.address(listen, "--listen")
    has_own_ca = certs.lower() == "auto" or not (certs or insecure or is_loopback(listen))
    settings = Settings(
        name=name,
        listen=listen,
        advertise=advertise and options.address(advertise, "--advertise"),
        insecure=insecure,
        allowed_groups=options.split(allow_group),
        local_listen=local_listen and options.address(local_listen, "--local-listen"),
        planes=options.addresses(fleet, "--fleet"),
        labels=options.labels(label, "--label"),
        declared=declared,
        http=http and options.address(http, "--http"),
        data_dir=data_dir if etcd or no_journal else data_dir or usual_data_dir(name),
        etcd=etcd_members(etcd, etcd_certs),
        etcd_certs=etcd_certs,
        replaces_ledgers=options.split(replaces_ledger),
        certs=certs_in(Path(certs)) if certs and not has_own_ca else None,
        has_own_ca=has_own_ca,
        certs_valid_s=times.seconds(certs_valid_for, "--certs-valid-for"),
        enrol_listen=enrol_listen and options.address(enrol_listen, "--enrol-listen"),
        fleet_certs=certs_in(fleet_certs),
        policy=known_policy(policy),
        order=known_order(order),
        report_every_s=times.seconds(report_every, "--report-every"),
        reserve_after_s=times.seconds(reserve_after, "--reserve-after"),
        max_unready_percent=max_unready_percent,
        kept_labels=label_keys(keep_label),
        files_dir=files_dir,
        files_store=files_store,
        files_bytes=options.amount(MEMORY, files_size, "--files-size") if files_size else None,
        keep_files_s=times.seconds(keep_files, "--keep-files"),
        keep_history_s=times.seconds(keep_history, "--keep-history"),
        history_bytes=options.amount(MEMORY, history_size, "--history-size"),
        notify=notify,
        keyring=Keyring(secret_key or ()),
        timing=Timing(
            collect_every_s=times.seconds(collect_every, "--collect-every"),
            grace_s=times.seconds(lost_after, "--lost-after") if lost_after else None,
            keep_finished_s=times.seconds(keep_finished, "--keep-finished"),
        ),
    )
    configure_logs()
    asyncio.run(serve(settings))
