"""Ties a job to this terminal for `orbit run`: its signals, its keyboard and its screen."""

import signal
import time
from contextlib import nullcontext, suppress

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.attached import Attached
from orbit_api.client.jobs.launch import Launch
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.mission import Mission, Module
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule
from orbit_api.primitives.errors import OrbitError
from orbit_cli.commands.signals import Cancelled, Signals
from orbit_cli.display.keyboard import InputSender
from orbit_cli.display.logs import Printers, prefix_for
from orbit_cli.display.missions import next_run
from orbit_cli.display.output import note
from orbit_cli.display.queue import standing
from orbit_cli.flags import connect


def run(launch: Launch) -> int:
    """Returns the code to exit with. Ctrl-C and SIGTERM cancel it, as does losing a terminal that it reads."""
    mission = launch.mission
    printers = _printers_for(module := mission.modules[0])
    try:
        with Signals(signal.SIGINT, signal.SIGTERM, *[signal.SIGHUP] * module.payloads[0].stdin) as signals:
            endpoint = launch.submit(signals)
            note(f"Mission {mission.key} -> {endpoint.name}")
            _tell_standing(mission, endpoint)
            if not module.attached:
                return 0
            with connect.cluster(endpoint.address, timeout_s=5) as client:
                attached = _show_output(launch, client, signals, printers)
    except Cancelled as cancelled:
        launch.cancel()
        return cancelled.code
    finally:
        with suppress(BrokenPipeError):  # Only now: it may block, which must not keep the work from being cancelled.
            printers.close()
    return attached.conclude()


def _tell_standing(mission: Mission, endpoint: Endpoint) -> None:
    """The work is admitted whatever comes of this, so a cluster that is slow or has no queue to read is passed over."""
    if mission.schedule:
        note(f"its first run is at {next_run(mission, time.time())}")
    with suppress(OrbitError), connect.constellation(endpoint.address, timeout_s=5) as client:
        queued = client.queue(team=mission.team, mission=mission.name, limit=1)
        status = MissionReader(client, mission.key).status() if queued and mission.modules[0].array else None
        for work in queued if not status or status.pending == status.total else ():
            is_in_line = work.position and not mission.held and work.reason_code is not Reason.AWAITING_STOP
            note(f"queued: {standing(work) if is_in_line else work.reason}")


def _printers_for(module: Module) -> Printers:
    is_alone = not module.array and not module.distributed
    return Printers(lambda each: "" if is_alone else prefix_for(module, each), has_terminal=module.payloads[0].tty)


def _show_output(launch: Launch, client: ClusterClient, signals: Signals, printers: Printers) -> Attached:
    attached, payload = Attached(launch, client, note), launch.mission.modules[0].payloads[0]
    sender = InputSender(client, reads=True, tty=payload.tty) if isinstance(client, ConstellationClient) else None

    def send_input_to(home: ConstellationClient, capsule: Capsule | None) -> None:
        if sender:
            sender.client, sender.capsule = home, capsule
            if sender.is_lost:
                launch.cancel()
                raise OrbitError("it was started again, and its standard input cannot be read a second time")

    attached.on_look = send_input_to
    try:
        with sender if sender and payload.stdin else nullcontext():
            for capsule, piece in attached.output(signals):
                with signals.cutting_in():
                    printers.print(capsule, piece)
    except BrokenPipeError:  # As in `orbit run ... | head`, where a local command would end too.
        raise Cancelled(signal.SIGPIPE) from None
    return attached
