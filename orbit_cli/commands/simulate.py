"""`orbit simulate`."""

import itertools
import os
import re
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_cli.display.output import note, progress, show_json
from orbit_cli.flags import options
from orbit_cli.flags.server_options import ORDER_HELP, POLICY_HELP, known_order, known_policy

if TYPE_CHECKING:
    from constellation.core.scheduler.queue.order import QueueOrder
    from orbit_api.client.files.job_logs.log import JobLog
    from orbit_cli.simulator.scenario import Scenario
    from orbit_cli.simulator.timed.report import TimedResult

_MOST_RUNS = 500


def simulate(
    nodes: Annotated[
        list[Path], Option(metavar="PATH", help="The nodes. A dump from kubectl may hold their pods too.")
    ],
    workload: Annotated[
        list[Path] | None, Option(metavar="PATH", help="The work to offer, each Mission once and in order.")
    ] = None,
    policy: Annotated[
        list[str] | None, Option(metavar="VALUE,...", help=f"{POLICY_HELP} Several are compared. [default: pack]")
    ] = None,
    timed: Annotated[
        bool, Option("--timed", help="Replay a job log: SWF, sacct's output, or a table with submit_s and run_s.")
    ] = False,
    order: Annotated[
        list[str] | None, Option(metavar="VALUE,...", help=f"With --timed: {ORDER_HELP} [default: fair]")
    ] = None,
    request_factor: Annotated[
        list[str] | None, Option(metavar="VALUE,...", help="Scale requests and limits: 0.5,1,2 or 50%.")
    ] = None,
    usage_growth: Annotated[list[str] | None, Option(metavar="VALUE,...", help="Scale usage: 1,1.2,1.5.")] = None,
    limit_factor: Annotated[
        list[str] | None, Option(metavar="VALUE,...", help="Set limits to this times the request: 1,1.5.")
    ] = None,
    repack: Annotated[bool, Option("--repack", help="Also place pods that are already bound to a node.")] = False,
    constellations: Annotated[
        int | None, Option(min=1, help="Split the nodes among this many Constellations, and place by hint.")
    ] = None,
    rebalance: Annotated[
        bool, Option("--rebalance", help="With --timed and --constellations: move work that waits.")
    ] = False,
    html: Annotated[
        Path | None, Option(metavar="FILE", help="With --timed: also write a report with charts, as one HTML file.")
    ] = None,
    refresh_every: Annotated[int, Option(min=1, help="With --constellations: rows between summaries.")] = 200,
    by_totals: Annotated[
        bool, Option("--by-totals", help="With --constellations: judge clusters by their totals only.")
    ] = False,
    no_intents: Annotated[
        bool, Option("--no-intents", help="With --constellations: ask for hints without intents.")
    ] = False,
    bars: Annotated[int, Option(min=0, help="How many nodes to draw.")] = 20,
    output: options.Format = options.Output.TABLE,
) -> None:
    """See what would be placed, and what the requests cost, with no servers.

    With --timed, work also waits, runs and leaves, and it reports the waits.
    Several policies, orders or factors give one run for each combination.

    Example: orbit simulate --nodes examples/plan/nodes.csv --workload examples/plan/workload.csv
    """
    from orbit_cli.simulator import report
    from orbit_cli.simulator.figures import figures_of
    from orbit_cli.simulator.hinting import FleetTerms, run_fleet
    from orbit_cli.simulator.offering import run_one
    from orbit_cli.simulator.scenario import Factors

    policies = [known_policy(name) for name in options.split(policy)] or ["pack"]
    requests = _factors(request_factor, "--request-factor", least=0) or [Fraction(1)]
    growths = _factors(usage_growth, "--usage-growth", least=0) or [Fraction(1)]
    limits: list[Fraction | None] = [*_factors(limit_factor, "--limit-factor", least=1)] or [None]
    if len(policies) * len(requests) * len(growths) * len(limits) > _MOST_RUNS:
        raise InvalidInput(f"these policies and factors make more than {_MOST_RUNS} runs")
    if (by_totals or no_intents) and not constellations:
        raise InvalidInput("--by-totals and --no-intents need --constellations")
    orders = list(dict.fromkeys(map(known_order, options.split(order) or ["fair"])))
    if timed and (request_factor or usage_growth or limit_factor or by_totals or no_intents):
        raise InvalidInput("takes no factors, --by-totals or --no-intents", "--timed")
    if rebalance and not (timed and constellations):
        raise InvalidInput("needs --timed and --constellations", "--rebalance")
    if html and (not timed or html.is_dir() or not os.access(html.parent, os.W_OK | os.X_OK)):
        raise InvalidInput(f"{html} is no file that can be written" if timed else "needs --timed", "--html")

    scenario, log, notes = _read(nodes, workload, constellations, timed=timed, repack=repack)
    if log:
        replays = _replay(scenario, log, policies, orders, constellations or 1, output, rebalances=rebalance)
        sources = [each.name for each in nodes], [each.name for each in workload or ()]
        _write_report(html, replays, *sources, len(scenario.nodes), constellations or 1, notes)
        return

    terms = FleetTerms(
        constellations=constellations or 0, refresh_every=refresh_every, by_totals=by_totals, intents=not no_intents
    )
    results = []
    for name, request, growth, limit in itertools.product(policies, requests, growths, limits):
        factors = Factors(request, growth, limit)
        scaled = scenario.scaled(factors)
        run = run_fleet(scaled, name, terms) if constellations else run_one(scaled, name)
        results.append(report.Result(name, factors, figures_of(run, scaled)))

    if output is options.Output.JSON:
        show_json(list(map(report.as_json, results)) if results[1:] else report.as_json(results[0]))
    elif results[1:]:
        report.show_comparison(results)
    else:
        report.show_run(results[0].figures, bars)


def _read(
    nodes: list[Path], workload: list[Path] | None, constellations: int | None, *, timed: bool, repack: bool
) -> tuple["Scenario", "JobLog | None", list[str]]:
    from orbit_api.client.files.job_logs.reader import read_job_logs
    from orbit_api.client.files.reader import read_files
    from orbit_api.client.files.tables import Table
    from orbit_cli.simulator.scenario import Scenario

    cluster = read_files(*nodes, table=Table.NODES)
    paths = [path for path in workload or () if path not in nodes]
    log, work = read_job_logs(*paths) if timed else (None, read_files(*paths, table=Table.WORKLOAD))
    for line in (notes := [*cluster.notes, *work.notes, *(log.notes if log else ())]):
        note(line)
    scenario = Scenario.of(cluster, work, repack=repack)
    if not scenario.nodes:
        raise InvalidInput("holds no nodes", source=", ".join(map(str, nodes)))
    if not (log.jobs if log else scenario.missions or scenario.bound):
        raise InvalidInput("there is no work to simulate", "--workload")
    if constellations and constellations > len(scenario.nodes):
        raise InvalidInput(f"is more than the {len(scenario.nodes)} nodes", "--constellations")
    return scenario, log, notes


def _replay(
    scenario: "Scenario",
    log: "JobLog",
    policies: list[str],
    orders: list["QueueOrder"],
    count: int,
    output: options.Output,
    *,
    rebalances: bool,
) -> list["TimedResult"]:
    from orbit_api.rules.resources import Resources
    from orbit_cli.simulator.timed import report
    from orbit_cli.simulator.timed.replay import Replay

    teams = {each.team for each in (*scenario.missions, *(job.mission for job in log.jobs))}
    if absent := sorted({each.team for each in scenario.policies} - teams):
        note(f"warning: the log has no job of the team {', '.join(absent[:20])}")
    results = []
    for policy, order in itertools.product(policies, orders):
        replay = Replay(scenario, policy, order, count, rebalances=rebalances)
        with progress(f"replaying, {order}", len(log.jobs)) as done:
            fates = replay.run(log.jobs, done)
        capacity = Resources.total(each.read.totals().capacity for each in replay.clusters.values())
        results.append(report.TimedResult({"order": order, "policy": policy}, fates, capacity, rebalances))
    if output is options.Output.JSON:
        show_json(list(map(report.as_json, results)) if results[1:] else report.as_json(results[0]))
    elif results[1:]:
        report.show_comparison(results)
    else:
        report.show_run(results[0])
    return results


def _write_report(path: Path | None, replays: list["TimedResult"], *inputs: Any) -> None:
    if path:
        from orbit_api.disk.atomic_write import save
        from orbit_cli.simulator.timed.html_report import Inputs, as_html

        save(path, as_html(replays, Inputs(*inputs)).encode(), private=False)


def _factors(values: list[str] | None, flag: str, least: int) -> list[Fraction]:
    factors = []
    for text in options.split(values):
        match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{0,6})?|\.[0-9]{1,6})([%x]?)", text)
        factor = Fraction(match[1]) / (100 if match[2] == "%" else 1) if match else None
        if factor is None or not least <= factor <= 100:
            raise InvalidInput(f"{quoted(text)} is not a factor from {least} to 100, such as 1.5 or 150%", flag)
        factors.append(factor)
    return list(dict.fromkeys(factors))
