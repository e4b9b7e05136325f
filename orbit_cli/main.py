"""Puts the commands together, and turns errors into messages and exit codes."""

import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from orbit_api.primitives.errors import OrbitError
from orbit_api.primitives.version import VERSION
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.display.output import note

# Records are numerous and have no cycles, so with the default thresholds a full ledger wastes seconds at a time on
# collections. Young objects are collected often, so that no single collection keeps a server's callers waiting.
GC_THRESHOLDS = (10_000, 1, 1000)

# Each command's words, and its function in `orbit_cli.commands`.
_COMMANDS = {
    "demo": "demo.demo",
    "run": "run.run",
    "hint": "hint.hint",
    "submit": "submit.submit",
    "apply": "apply.apply",
    "get": "get.get",
    "queue": "queue.queue",
    "wait": "jobs.wait",
    "history": "history.history",
    "accounting": "history.accounting",
    "describe": "describe.describe",
    "logs": "logs.logs",
    "exec": "enter.enter",
    "port-forward": "port_forward.port_forward",
    "cp": "copy.copy",
    "top": "top.top",
    "versions": "versions.versions",
    "delete": "delete.delete",
    "scale": "change.scale",
    "rollout status": "rollout.status",
    "rollout history": "rollout.history",
    "rollout undo": "rollout.undo",
    "rollout restart": "rollout.restart",
    "cancel": "jobs.cancel",
    "retry": "jobs.retry",
    "requeue": "jobs.requeue",
    "signal": "jobs.signal",
    "hold": "jobs.hold",
    "release": "jobs.release",
    "update": "change.update",
    "rebalance": "moves.rebalance",
    "settle": "moves.settle",
    "cordon": "drain.cordon",
    "uncordon": "drain.uncordon",
    "drain": "drain.drain",
    "downtime add": "downtime.add",
    "downtime list": "downtime.list_downtimes",
    "downtime delete": "downtime.delete",
    "recommend": "recommend.recommend",
    "simulate": "simulate.simulate",
    "fleet serve": "serve.serve_fleet",
    "constellation serve": "serve.serve_constellation",
    "constellation maintain": "standing.maintain",
    "constellation retire": "standing.retire",
    "constellation resume": "standing.resume",
    "constellation backup": "backup.backup",
    "constellation restore": "backup.restore",
    "node run": "node.run_node",
    "kubernetes report": "report.report_kubernetes",
    "slurm report": "report.report_slurm",
    "slurm install": "slurm_install.install",
    "secret set": "secret.set_secret",
    "login": "token.login",
    "token create": "token.create",
    "token list": "token.list_tokens",
    "token delete": "token.delete",
    "certs init": "certs.init",
    "certs issue": "certs.issue",
    "certs revoke": "certs.revoke",
    "certs trust": "certs.trust",
    "profile save": "profile.save",
    "profile use": "profile.use",
    "profile list": "profile.list_profiles",
    "profile delete": "profile.delete",
}
_GROUPS = {
    "": "Orbit manages work on many clusters, under a fleet plane that may advise and may never command.",
    "fleet": "Serve the advisory plane.",
    "constellation": "Serve one cluster, back it up, or take it out of the fleet.",
    "node": "Join this machine to a Constellation.",
    "kubernetes": "Report an existing Kubernetes cluster to a fleet.",
    "slurm": "Install Slurm's commands for Orbit, or report an existing Slurm cluster to a fleet.",
    "downtime": "Plan times in which nodes run nothing.",
    "rollout": "Follow, list, undo or restart a service's rollouts.",
    "secret": "Set values that only a team's capsules get.",
    "token": "Let machines and users join a Constellation that has its own CA.",
    "certs": "Make certificates for mutual TLS.",
    "profile": "Save addresses and certificates under a name.",
}
# The headings of `orbit --help`, and the first words of the commands under each.
TASKS = {
    "Try it and plan": "demo simulate recommend",
    "Start work": "run submit apply hint secret",
    "Follow work": "get describe queue logs wait top exec port-forward cp",
    "Change work": "cancel retry requeue signal hold release update scale rollout delete",
    "Look back": "history accounting",
    "Run a cluster": "constellation node cordon uncordon drain downtime",
    "Run a fleet": "fleet kubernetes slurm rebalance settle versions",
    "Get access": "login token certs profile",
}


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(13), self.commands[name].get_short_help_str(limit=200)) for name in names.split()]
                )


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The scheduler's arrays are too small to gain from more.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    gc.set_threshold(*GC_THRESHOLDS)
    command = command_tree(first_word="".join(sys.argv[1:2]))
    try:
        command(prog_name="orbit")
    except OrbitError as error:
        note(f"error: {error}")
        sys.exit(error.code if isinstance(error, CommandFailed) else Exit.ERROR)
    except BaseException as error:
        # Ctrl-C can leave any lock broken, so an orderly exit might wait for a thread forever.
        if _came_of_ctrl_c(error):
            os._exit(128 + signal.SIGINT)
        raise
    finally:
        gc.freeze()  # Otherwise the interpreter would scan every object for cycles just before it exits.


def command_tree(first_word: str = "") -> Any:
    root = typer.main.get_command(_app(first_word))
    _read_variables(root)
    return root


def _came_of_ctrl_c(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, KeyboardInterrupt) or _came_of_ctrl_c(error.__context__))


def _app(first_word: str = "") -> typer.Typer:
    """If some commands start with `first_word`, the app has only those, so that the others are never imported."""
    groups = {"": _group("")}
    groups[""].callback()(_root)
    for words in [each for each in _COMMANDS if each.split()[0] == first_word] or _COMMANDS:
        group, _, name = words.rpartition(" ")
        if group not in groups:
            groups[group] = _group(group)
            groups[""].add_typer(groups[group], name=group)
        module, _, function = _COMMANDS[words].partition(".")
        home = import_module(f"orbit_cli.commands.{module}")
        groups[group].command(name, context_settings=getattr(home, "SETTINGS", None))(getattr(home, function))
    return groups[""]


def _group(name: str) -> typer.Typer:
    return typer.Typer(
        cls=None if name else _ByTask,
        help=_GROUPS[name],
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"max_content_width": 120},
    )


def _show_version(asked: bool) -> None:
    if asked:
        print(f"orbit {VERSION}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def _read_variables(command: Any) -> None:
    """Lets every command's --some-flag come from ORBIT_SOME_FLAG, unless it is marked as `options.TYPED_ONLY`."""
    for subcommand in getattr(command, "commands", {}).values():
        for parameter in subcommand.params:
            flag = next((name for name in parameter.opts if name.startswith("--")), None)
            if flag and parameter.allow_from_autoenv:
                parameter.envvar = "ORBIT_" + flag.removeprefix("--").replace("-", "_").upper()
        _read_variables(subcommand)
