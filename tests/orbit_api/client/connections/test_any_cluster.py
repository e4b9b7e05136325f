"""What every ClusterClient promises, on each kind of cluster."""

import itertools
from contextlib import closing
from dataclasses import replace

import pytest

from orbit_api import Cause, Effect, Kind, Labels, Proposal, Ref, Refused, Restart
from orbit_api.client.connections.addresses import address_of
from orbit_api.client.jobs.follow import Follower
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.submit.dialer import Dialer
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.status import MissionState
from orbit_cli.demo.processes import wait_for
from tests.harness.making import amounts, key, work

NUMBERS = itertools.count()
AWKWARD = ["a b", "$(id) $HOME $$ `id` ${x}", 'it\'s "so" \\n %s %j', "#SBATCH --hold\r\nline", "-n", "é☃", "", "*;|&"]


@pytest.fixture(params=["lab", "east", "hpc"])
def client(request, mixed):
    with Dialer(slurm_hosts={"hpc": "login"}).cluster(address_of(mixed.summary(request.param))) as client:
        client.site = request.param
        yield client


def job(script, *words, env=None, **fields):
    payload = {"image": "busybox", "requests": amounts(cpu="100m", memory="64Mi"), "env": Labels(env or {})}
    return work(
        f"job-{next(NUMBERS)}", "sh", "-c", script, "sh", *words, payload=payload, **{"restart": Restart.NEVER} | fields
    )


def suited(client, mission):
    """Slurm runs no images."""
    (module,) = mission.modules
    payloads = tuple(replace(each, image=each.image * (client.site != "hpc")) for each in module.payloads)
    return replace(mission, modules=(replace(module, payloads=payloads),))


def start(client, mission, **terms):
    mission = suited(client, mission)
    (outcome,) = client.apply([Proposal(mission, user="ada", **terms)])
    assert (outcome.effect, outcome.refusal) == (Effect.CREATED, None)
    return mission


def reaches(client, mission, state):
    reader = MissionReader(client, mission.key)
    return wait_for(lambda: (status := reader.status()).state is state and status, f"it to be {state}", 90)


def output_of(client, mission):
    by_slot = {}
    for capsule, piece in Follower(client, mission.key, lambda _: None).pieces():
        by_slot[capsule.slot] = by_slot.get(capsule.slot, "") + piece.data.decode()
    return by_slot


def test_it_says_who_it_is_as_its_reporter_does(client, mixed):
    assert (client.status().name, client.status().id) == (client.site, mixed.summary(client.site).id)


def test_a_job_runs_with_its_users_text_intact_and_is_listed_until_it_is_deleted(client):
    mission = start(client, job('printf "[%s]" "$@" "$V"; echo', *AWKWARD, env={"V": AWKWARD[1]}))
    assert output_of(client, mission) == {"0": "".join(f"[{each}]" for each in (*AWKWARD, AWKWARD[1])) + "\n"}
    status = reaches(client, mission, MissionState.SUCCEEDED)
    assert (status.exit_code, status.admitted.owner, status.capsules[0].requests["cpu"]) == (0, "ada", 100)
    assert status.capsules[0].node
    assert mission.key in [each.key for each in client.snapshot(Kind.MISSION).missions]
    assert not client.snapshot(Kind.MISSION, team="other", mission=mission.name).missions
    assert client.delete(Ref.to(mission)).effect is Effect.DELETED
    assert MissionReader(client, mission.key).status() is None
    start(client, mission)
    reaches(client, mission, MissionState.SUCCEEDED)


def test_a_failure_has_its_code_and_a_long_log_comes_whole(client):
    mission = start(client, job("seq 1 3; sleep 1; yes $(seq -s, 1 999) | head -n 700; exit 7"))
    assert output_of(client, mission)["0"] == "1\n2\n3\n" + (",".join(map(str, range(1, 1000))) + "\n") * 700
    assert reaches(client, mission, MissionState.FAILED).exit_code == 7


def test_applying_it_again_makes_no_second_copy_and_a_new_one_needs_a_free_name(client, mixed):
    starts = mixed.slurm.home / f"starts-{client.site}"
    mission = start(client, job('echo >>"$1"', starts), request_id=f"first-{client.site}", if_version=0)
    start(client, mission, request_id=f"first-{client.site}", if_version=0)
    (other,) = client.apply([Proposal(mission, request_id=f"other-{client.site}", if_version=0)])
    assert other.refusal.cause is Cause.CONFLICT
    reaches(client, mission, MissionState.SUCCEEDED)
    assert client.apply([mission])[0].effect is Effect.UNCHANGED
    assert starts.read_text() == "\n"


def test_each_task_of_an_array_has_its_index_and_its_own_end(client):
    mission = start(client, job("echo $JOB_COMPLETION_INDEX; [ $JOB_COMPLETION_INDEX != 1 ]", array="0-2", replicas=2))
    status = reaches(client, mission, MissionState.FAILED)
    assert (status.succeeded, status.failed_tasks) == (2, "1")
    assert output_of(client, mission) == {str(index): f"{index}\n" for index in range(3)}


def test_a_retry_follows_a_failure(client, mixed):
    mark = mixed.slurm.home / f"mark-{client.site}"
    mission = start(
        client, job('[ -e "$1" ] || { touch "$1"; exit 1; }', mark, restart=Restart.ON_FAILURE, max_restarts=1)
    )
    assert reaches(client, mission, MissionState.SUCCEEDED).failed == 0


def test_a_cancel_ends_it_and_keeps_its_record(client):
    mission = start(client, job("sleep 600"))
    reaches(client, mission, MissionState.RUNNING)
    assert client.cancel(mission.name, user="grace").effect is Effect.CHANGED
    assert "by grace" in reaches(client, mission, MissionState.CANCELLED).reason
    wait_for(lambda: client.cancel(mission.name).effect is Effect.UNCHANGED, "nothing to be left")


def test_what_is_not_there_is_refused_as_not_found(client):
    assert MissionReader(client, key("No such, name=1")).status() is None
    for change in (lambda: client.delete(Ref(Kind.MISSION, "absent")), lambda: client.cancel("absent")):
        with pytest.raises(Refused) as raised:
            change()
        assert raised.value.refusal.cause is Cause.NOT_FOUND


def test_a_changed_request_after_a_lost_reply_is_never_a_refusal_that_would_send_it_elsewhere(client):
    first = start(client, job("true"), request_id=f"lost-{next(NUMBERS)}")
    again = [Proposal(replace(suited(client, job("false")), name=first.name), request_id="again")]
    with closing(Connections(Dialer(slurm_hosts={"hpc": "login"}), 30, (), None)) as connections:
        answer = connections.send(Endpoint(client.site, client.addresses[0]), again, resumes=True)
    assert (
        "an earlier attempt seems to have been accepted" in str(answer)
        if client.site != "lab"
        else not answer[0].refusal
    )
