"""Keeps copies of a file's services in several clusters, and changes them one cluster at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NamedTuple

from orbit_api.client.connections.rollouts import NotReady, await_rollouts
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.growth import growth
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.send_once import Sender
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.client.submit.terms import SubmitFailure, Submitted, SubmitTerms
from orbit_api.model.features import features_of
from orbit_api.model.hints import Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Effect
from orbit_api.model.records import Status
from orbit_api.model.reports import RETIRED, Health, WorkInterface
from orbit_api.primitives.errors import InvalidInput, OrbitError, Unsupported
from orbit_api.rules.resources import CPU, GPU, MEMORY, highest_share

Submit = Callable[..., Iterator[list[Submitted]]]  # Takes terms, a Tell and a Dialer.
Sending = Callable[[], AbstractContextManager[tuple[Sender, Connections, HintSource]]]


class _Cluster(NamedTuple):
    """`place` is the cluster's value of the --spread-by label or, without that flag, its id. None if unknown."""

    endpoint: Endpoint
    place: str | None


class _Plan(NamedTuple):
    """`homes` have a copy already. `needed` of the `others`, which are sorted best first, will get a copy."""

    homes: list[_Cluster]
    others: list[_Cluster]
    needed: int
    silent: list[Endpoint]


class SeveralClusters:
    """Sends a whole file to each cluster. Never deletes a copy: `orbit delete` does that."""

    def __init__(self, terms: SubmitTerms, submit: Submit, sending: Sending, tell: Tell) -> None:
        if terms.spread_by and not terms.copies:
            raise InvalidInput("needs --copies", "--spread-by")
        if terms.copies and (terms.movable or terms.forget):
            raise InvalidInput("cannot go with --movable or --forget", "--copies")
        self._terms = terms
        self._submit = submit
        self._sending = sending
        self._tell = tell
        self._missions: list[Mission] = []

    def run(self, *, has_job: bool) -> Iterator[list[Submitted]]:
        terms = self._terms
        if has_job and terms.copies:
            raise InvalidInput("is for services, and the file has a job, which must run only once", "--copies")
        tried = [each for batch in self._submit(replace(terms, dry_run=True), _quiet, terms.dialer) for each in batch]
        self._missions = list({each.mission.key: each.mission for each in tried}.values())
        there = [each for each in tried if each.address and each.effect is not Effect.CREATED]
        if over := [each for each in tried if each.failure is SubmitFailure.OVER_BUDGET]:
            yield over
        elif terms.copies or len(there) > len({each.mission.key for each in there}):
            _check_alike(there, has_job=has_job)
            yield from self._to_each(list(dict.fromkeys(Endpoint(e.constellation, e.address) for e in there)))
        else:
            results = [each for batch in self._submit(terms, self._tell, terms.dialer) for each in batch]
            yield self._once_ready(results)

    def _to_each(self, homes: Sequence[Endpoint]) -> Iterator[list[Submitted]]:
        with self._sending() as (sender, connections, hints):
            plan = self._plan(homes, sender, connections, hints)
            if objection := self._objection(plan, hints):
                yield objection
                return
        halted, needed, setbacks = "", plan.needed, list[str]()
        places = {each.place for each in plan.homes}
        for cluster in (*plan.homes, *plan.others):
            if (is_new := cluster not in plan.homes) and (not needed or cluster.place in places):
                continue
            results = (
                self._failed(cluster.endpoint, f"{cluster.endpoint.name} {halted}")
                if halted
                else self._to_one(cluster.endpoint)
            )
            if is_new and self._terms.copies != "all" and not any(each.address for each in results):
                setbacks.append(results[0].reason)  # This cluster did not take the copy, so try the next.
                continue
            needed, places = needed - is_new, places | {cluster.place}
            if self._terms.wait_ready and not halted and any(each.failure for each in results):
                halted = f"was left as it is, since the rollout in {cluster.endpoint.name} failed"
            yield [replace(each, constellation=each.constellation or cluster.endpoint.name) for each in results]
        for endpoint in plan.silent:
            yield self._failed(endpoint, f"{endpoint} did not answer, so no copy there was made or changed")
        if needed:
            why = "; ".join(each.removeprefix("no Constellation took it. ") for each in setbacks[:5])
            yield self._failed(
                Endpoint("", ""), f"{needed} of its copies found no cluster: {why}", SubmitFailure.NO_ROOM
            )

    def _plan(self, homes: Sequence[Endpoint], sender: Sender, connections: Connections, hints: HintSource) -> _Plan:
        terms, candidates = self._terms, sender.copies.candidates
        statuses = {
            e: s for e in (*homes, *candidates) if isinstance(s := connections.status(e._replace(name="")), Status)
        }

        def cluster(endpoint: Endpoint) -> _Cluster:
            status = statuses[endpoint]
            return _Cluster(endpoint, status.labels.get(terms.spread_by) if terms.spread_by else status.id)

        taken = {statuses[each].id for each in homes if each in statuses}
        usable = (
            each
            for each in candidates
            if statuses[each].id not in taken
            and statuses[each].health_reason != RETIRED
            and not (each.external and each.external.kind is WorkInterface.SLURM)
        )
        hinted = self._hinted(hints)

        def rank(endpoint: Endpoint) -> tuple[object, ...]:
            status = statuses[endpoint]
            unmet = [not each.met_by(status.labels) for each in terms.prefer]
            turn = hinted.index(status.name) if status.name in hinted else len(hinted)
            return (
                status.health is not Health.HEALTHY,
                unmet,
                turn,
                highest_share(status.used, status.capacity, (CPU, MEMORY, GPU)),
            )

        others = [each for each in map(cluster, sorted(usable, key=rank)) if each.place is not None]
        there = [cluster(each) for each in homes if each in statuses]
        free = len({each.place for each in others} - {each.place for each in there})
        needed = free if terms.copies == "all" else max(terms.copies - len(homes), 0)
        unheard = [each for each in homes if each not in statuses]
        if terms.copies == "all":
            unheard += (each for each in sender.copies.silent if each.address not in {e.address for e in unheard})
        for doubt in sender.copies.doubts if terms.copies else ():
            self._tell(f"warning: {doubt}")
        self._warn_of_excess(there)
        return _Plan(there, others, needed, unheard)

    def _hinted(self, hints: HintSource) -> list[str]:
        terms = self._terms
        question = Question.about(
            self._missions,
            team=self._missions[0].team,
            selector=terms.selector,
            selector_requirements=terms.selector_requirements,
            prefer=terms.prefer,
            ignore_budget=True,
            uses=features_of(self._missions, has_default_image=bool(terms.default_image)),
        )
        answer = hints.ask(question, is_for_a_place=False)
        return (
            [each.constellation for each in (answer.hint, *answer.alternatives, *answer.queues) if each]
            if answer
            else []
        )

    def _warn_of_excess(self, there: Sequence[_Cluster]) -> None:
        terms, names = self._terms, ", ".join(each.endpoint.name for each in there)
        if isinstance(terms.copies, int) and 0 < terms.copies < len(there):
            self._tell(f"warning: it has {len(there)} copies already, in {names}; `orbit delete` removes one")
        if terms.spread_by and len({each.place for each in there}) < len(there):
            self._tell(f"warning: its copies in {names} are not known to differ in {terms.spread_by}")

    def _objection(self, plan: _Plan, hints: HintSource) -> list[Submitted]:
        """The failures that prevent any change at all. Empty if the plan can go ahead."""
        terms, nowhere = self._terms, Endpoint("", "")
        free = {each.place for each in plan.others} - {each.place for each in plan.homes}
        if plan.needed and any(each.place is None for each in plan.homes):
            return self._failed(nowhere, f"the label {terms.spread_by} of a cluster that has a copy is not known")
        if len(free) < plan.needed or not (plan.homes or plan.needed or plan.silent):
            kind = f"values of the label {terms.spread_by} among the" if terms.spread_by else "other"
            cause = f"it needs {plan.needed or 1} more, but there are {len(free)} {kind} matching clusters that answer"
            return self._failed(nowhere, f"nothing was sent: {cause}", SubmitFailure.NO_ROOM)
        if (needs := growth((), self._missions * plan.needed)) and not terms.ignore_budget:
            answer = hints.ask(Question(modules=needs, team=self._missions[0].team), is_for_a_place=False)
            if answer and answer.over_budget:
                reasons = "; ".join(each.reason for each in answer.rejections)
                return self._failed(nowhere, f"{reasons} (--ignore-budget goes on anyway)", SubmitFailure.OVER_BUDGET)
        return []

    def _to_one(self, endpoint: Endpoint) -> list[Submitted]:
        terms = replace(self._terms, constellations=[endpoint.address], only_named=True, ignore_budget=True)
        try:
            batches = self._submit(terms, self._tell, self._terms.dialer, is_copy=True)
            return self._once_ready([each for batch in batches for each in batch])
        except InvalidInput as error:  # This kind of cluster cannot take all of the file.
            return self._failed(Endpoint(endpoint.name, ""), f"{endpoint.name}: {error}")

    def _once_ready(self, results: list[Submitted]) -> list[Submitted]:
        is_awaited = self._terms.wait_ready and not self._terms.dry_run and not any(each.failure for each in results)
        return [self._ready(each) if is_awaited and not each.mission.is_job else each for each in results]

    def _ready(self, result: Submitted) -> Submitted:
        try:
            with self._terms.dialer.cluster(result.address) as client:
                client.status()  # The client learns the standbys' addresses, so the wait survives a takeover.
                services, timeout_s = [result.mission.key], self._terms.ready_timeout_s
                await_rollouts(
                    client.services,
                    services,
                    timeout_s,
                    lambda e: self._tell(f"{result.constellation}: {e}"),
                    Endpoint(result.constellation, result.address).flags,
                )
        except Unsupported as error:
            self._tell(f"warning: {error}, so {result.mission.key} is not waited for")
        except OrbitError as error:
            reason = f"it was {result.effect} in {result.constellation}, but {error}"
            failure = SubmitFailure.TIMED_OUT if isinstance(error, NotReady) else SubmitFailure.ERROR
            return replace(result, effect=None, failure=failure, reason=reason)
        return result

    def _failed(self, where: Endpoint, reason: str, failure: SubmitFailure = SubmitFailure.ERROR) -> list[Submitted]:
        return [
            Submitted(mission=each, constellation=where.name, address=where.address, failure=failure, reason=reason)
            for each in self._missions
        ]


def _check_alike(there: Sequence[Submitted], *, has_job: bool) -> None:
    """Raises InvalidInput unless the whole file can go to each cluster that has a copy.

    Some of the clusters may lack a Mission, for example after a change that was only partly applied.
    """
    homes: dict[MissionKey, set[str]] = {}
    for each in there:
        homes.setdefault(each.mission.key, set()).add(each.address)
    if has_job or (there and {each.address for each in there} not in homes.values()):
        cause = "the file has a job" if has_job else "the file's Missions are in different clusters"
        raise InvalidInput(f"{cause}, so it cannot go whole to each cluster that has a copy; split the file")


def _quiet(_: str) -> None:
    pass
