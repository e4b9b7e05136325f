"""Sends Missions along their routes, a batch at a time, so that no Mission can end up in two clusters.

Every request is recorded in the client's state before it is sent, and only a definite refusal removes the record. While
the record exists, the Mission is sent nowhere else, in this run or a later run.
"""

import secrets
from collections.abc import Sequence
from functools import partial

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.connections.external import ApplyTerms
from orbit_api.client.files.diff import mission_diff
from orbit_api.client.submit.copies import Copies
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.discovery import endpoints_in, labels_in, merged
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.homes import Found, Homes, heed_budget
from orbit_api.client.submit.in_flight import Submission, is_kubernetes
from orbit_api.client.submit.pool import NOT_SENT, Connections
from orbit_api.client.submit.route import Destinations, Route
from orbit_api.client.submit.state.store import ClientState, Endpoint, SentRequest
from orbit_api.client.submit.terms import SubmitFailure, Submitted, SubmitTerms
from orbit_api.model.features import features_of
from orbit_api.model.hints import Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, Effect, Outcome, Proposal, Ref
from orbit_api.model.records import Status
from orbit_api.primitives.errors import OrbitError
from orbit_api.rules.selectors import Selector

_SETBACKS_TOLD = 5


class Sender:
    def __init__(
        self, terms: SubmitTerms, state: ClientState, hints: HintSource, connections: Connections, tell: Tell
    ) -> None:
        self._terms = terms
        self._state = state
        self._hints = hints
        self._connections = connections
        listed, remembered = endpoints_in(hints.roster) if hints.roster else [], state.endpoints()
        if news := set(listed).difference(remembered):
            state.remember(news)
        connections.remembered_labels = known = state.labels()
        if changed := dict(labels_in(hints.roster).items() - known.items()) if hints.roster else {}:
            state.remember_labels(changed)
        named, seen = [Endpoint("", address) for address in terms.constellations], merged(listed, remembered)
        selector = Selector(terms.selector, terms.selector_requirements)
        self._destinations = Destinations(
            connections, named, seen, selector, terms.prefer, not terms.now, terms.awaits_image_agent, tell
        )
        self._addresses = {endpoint.address for endpoint in (*named, *seen)}
        self._allowed = self._destinations._replace(seen=()) if terms.only_named else self._destinations
        roster = None if terms.only_named else hints.roster
        self.copies = Copies(self._allowed, roster, is_complete=bool(named) or not terms.planes)
        self._homes = Homes(terms, self.copies, hints, connections, tell)
        self._found: Found = {}

    @property
    def knows_kubernetes(self) -> bool:
        return any(map(is_kubernetes, (*self._allowed.named, *self._allowed.seen)))

    def run(self, submissions: list[Submission]) -> list[Submitted]:
        batch = [each for first in self._prepare(submissions) for each in (first, *first.further)]
        while going := [each for each in batch if not each.done]:
            self._choose([each for each in going if not each.sent])
            by_endpoint: dict[Endpoint, list[Submission]] = {}
            for each in going:
                if not each.done and (endpoint := self._reach(each)):
                    by_endpoint.setdefault(endpoint, []).append(each)
            for endpoint, group in by_endpoint.items():
                self._send(endpoint, group)
            self._connections.forget_statuses()
        return [self._with_companions(each).result() for each in batch]

    def by_hint(self, alternatives: Sequence[Submission]) -> list[Submission]:
        """Sorts several ways to send one file, each with its own bounds, so that the hinted cluster's comes first."""
        answer = None if self._terms.only_named else self._hints.ask(self._question_for(alternatives[0], ""))
        hinted = [
            each for each in self.copies.candidates if answer and answer.hint and each.name == answer.hint.constellation
        ]
        return sorted(alternatives, key=lambda each: all(self._why_not(each, endpoint) for endpoint in hinted))

    def _prepare(self, batch: list[Submission]) -> list[Submission]:
        """Finds each Mission's earlier request or copy, or gets a hint. Ends the batch at a Mission over budget."""
        earlier = self._earlier(batch)
        if gone := [sent for sent in earlier.values() if not self._terms.forget and self._is_gone(sent)]:
            self._state.settle(landed=[], dropped=gone)
            earlier = self._earlier(batch)
        named = [] if self._terms.forget else [each for each in batch if not each.is_generated]
        self._found = self.copies.find({mission.key: None for each in named for mission in each.sized})
        for position, each in enumerate(batch):
            if not self._terms.forget:
                self._homes.settle(each, self._found, earlier.get(each.key))
            if each.sent and each.key not in earlier and not each.done:
                (each.sent,) = self._state.claim([each.sent], self._addresses)
            if not (each.sent or each.done):
                self._advise(each)
            if each.failure is SubmitFailure.OVER_BUDGET:
                batch = batch[: position + 1]
                break
        if self._terms.forget:
            self._state.settle(landed=[], dropped=self._earlier(batch).values())
        return batch

    def _earlier(self, batch: list[Submission]) -> dict[MissionKey, SentRequest]:
        return self._state.sent_requests((each.key for each in batch), self._addresses)

    def _is_gone(self, sent: SentRequest) -> bool:
        """Whether the Mission was admitted and since removed.

        It is then new work, needing a hint and a budget check.
        """
        endpoint = self._answering(sent.endpoint) if sent.landed else None
        return endpoint is not None and self._connections.lacks(endpoint, sent.mission)

    def _advise(self, each: Submission) -> None:
        terms = self._terms
        holds_no_room = terms.only_named or terms.dry_run or each.mission.dependencies
        each.answer = self._hints.ask(self._question_for(each, "" if holds_no_room else work_id(each.key)))
        if not terms.ignore_budget:
            heed_budget(each, each.answer)

    def _question_for(self, each: Submission, intent_id: str) -> Question:
        terms = self._terms
        return Question.about(
            each.sized,
            team=each.mission.team,
            selector=terms.selector,
            selector_requirements=terms.selector_requirements,
            prefer=terms.prefer,
            movable=each.mission.movable or (terms.movable and bool(each.leads)),
            uses=features_of(each.sized, has_default_image=bool(terms.default_image)),
            intent_id=intent_id,
            ignore_budget=terms.ignore_budget,
        )

    def _choose(self, submissions: list[Submission]) -> None:
        """Chooses the next attempt of each route, and records it in the client's state."""
        chosen: dict[Submission, SentRequest] = {}
        for each in submissions:
            each.route = each.route or self._route_for(each)
            if attempt := next(each.route.attempts, None):
                chosen[each] = SentRequest(each.key, attempt.endpoint, secrets.token_hex(16), attempt.only_if_fits)
                each.hinted = attempt.hinted
            else:
                each.fail(*_dead_end(each.route))
        addresses = self._addresses | {sent.endpoint.address for sent in chosen.values()}
        for each, sent in zip(chosen, self._state.claim(chosen.values(), addresses), strict=True):
            each.sent, each.resumed = sent, sent != chosen[each]
            each.hinted &= not each.resumed

    def _route_for(self, each: Submission) -> Route:
        """The Mission's Route. A Mission with dependencies goes where this client sent those dependencies."""
        team, destinations, why_not = each.mission.team, self._destinations, partial(self._why_not_new, each)
        if self._terms.only_named:
            return Route(self._allowed, each.mission, None, why_not)
        if not each.mission.dependencies:
            return Route(destinations, each.mission, each.answer, why_not)
        earlier = self._state.sent_requests([MissionKey(team, n) for n in each.mission.dependencies], self._addresses)
        if homes := merged(sent.endpoint for sent in earlier.values()):
            destinations = destinations._replace(named=homes, seen=())
        return Route(destinations, each.mission, None, why_not)

    def _against_terms(self, endpoint: Endpoint) -> str:
        """Why the terms now rule out the cluster that a Mission was sent to before. Empty if they do not."""
        status, destinations = self._connections.status(endpoint), self._destinations
        if not isinstance(status, Status):
            return ""
        if self._connections.knows_labels(endpoint, status) and not destinations.selector.match(status.labels):
            return "whose labels do not match the selector"
        named = map(self._connections.status, destinations.named)
        if self._terms.only_named and not any(isinstance(each, Status) and each.id == status.id for each in named):
            return "and not in the Constellation that was named"
        return ""

    def _answering(self, endpoint: Endpoint) -> Endpoint | None:
        """Where a Constellation answers now, which may be at a new address."""
        known = (*self._destinations.seen, *self._destinations.named)
        others = (seen for seen in known if not seen.external and not endpoint.external)
        moved = (endpoint._replace(address=seen.address) for seen in others if seen.name in ("", endpoint.name))
        return next((each for each in (endpoint, *moved) if isinstance(self._connections.status(each), Status)), None)

    def _reach(self, each: Submission) -> Endpoint | None:
        """The endpoint to send the Mission to. Fails the Submission if that cluster does not answer or is ruled out."""
        if each.sent is None:
            return None
        found, was = self._answering(endpoint := each.sent.endpoint), "is in" if each.sent.landed else "may be in"
        if found and each.resumed and (why := self._against_terms(found) or self._against_file(each, found)):
            each.fail(SubmitFailure.ERROR, f"it {was} {endpoint}, {why}; delete it there first (or see --forget)")
            return None
        if found:
            return found
        reason = f"it {was} {endpoint}, which {self._connections.status(endpoint)}"
        reason += ", and work never moves by being submitted again (see --forget)"
        each.fail(SubmitFailure.ERROR if each.sent.landed else SubmitFailure.OUTCOME_UNKNOWN, reason)
        return None

    def _send(self, endpoint: Endpoint, group: list[Submission]) -> None:
        sent_requests = [each.sent for each in group if each.sent]
        proposals = [
            Proposal(each.mission, only_if_fits=self._terms.now, user=self._terms.user)
            if sent.landed
            else Proposal(
                each.mission,
                request_id=sent.request_id,
                only_if_fits=sent.only_if_fits,
                intent_id=work_id(each.key),
                if_version=self._terms.if_version,
                user=self._terms.user,
            )
            for each, sent in zip(group, sent_requests, strict=True)
        ]
        terms, resumes = [self._apply_terms(each, endpoint) for each in group], any(each.resumed for each in group)
        outcomes = self._connections.send(endpoint, proposals, terms, dry_run=self._terms.dry_run, resumes=resumes)
        if isinstance(outcomes, NOT_SENT):
            # An earlier run's request may still have been admitted, so its record is kept.
            self._state.settle(landed=[], dropped=[each.sent for each in group if each.sent and not each.resumed])
            for each in group:
                each.sent = None
                each.fail(SubmitFailure.ERROR, f"{endpoint.name} said: {outcomes}")
            return
        if isinstance(outcomes, OrbitError):
            for each in group:
                advice = "submit it again, and it will go there and nowhere else"
                each.fail(
                    SubmitFailure.OUTCOME_UNKNOWN, f"it may or may not be in {endpoint.name}: {outcomes}; {advice}"
                )
            return
        answered = [(sent, outcome) for sent, outcome in zip(sent_requests, outcomes, strict=True) if not sent.landed]
        self._state.settle(
            landed=[sent for sent, outcome in answered if not outcome.refusal],
            dropped=[sent for sent, outcome in answered if outcome.refusal],
        )
        for each, sent, outcome in zip(group, sent_requests, outcomes, strict=True):
            self._take(each, sent._replace(endpoint=endpoint), outcome)

    def _apply_terms(self, each: Submission, endpoint: Endpoint) -> ApplyTerms:
        terms, objects = self._terms, each.leads.objects if each.leads and is_kubernetes(endpoint) else ()
        if terms.prune and not is_kubernetes(endpoint):
            self._destinations.tell(f"warning: --prune is for Kubernetes, and removes nothing in {endpoint.name}")
        each.diffs.clear()
        if terms.dry_run and not is_kubernetes(endpoint):
            copies = (copy.admitted for copy in self._found.get(each.key, ()) if copy.home.name == endpoint.name)
            before = next((admitted.mission for admitted in copies if admitted), None)
            each.diffs.append(mission_diff(before, each.mission))
        flags = terms.dry_run, terms.adopt, terms.prune, terms.delete_volumes
        own = ApplyTerms(*flags, objects, each.values, each.spared, self._destinations.tell, each.diffs.append)
        return own._replace(movable_to=self._destinations.selector.all_requirements) if terms.movable else own

    def _with_companions(self, each: Submission) -> Submission:
        """Sends the companions once the Mission is admitted, so no Constellation that refused it gets a Secret."""
        if each.failure or not each.sent or each.sent.endpoint.external or not each.companions:
            return each
        try:
            client = self._connections.client(each.sent.endpoint.address)
            outcomes = zip(each.companions, client.apply(each.companions, dry_run=self._terms.dry_run), strict=True)
            problems = [(spec, outcome.refusal.message) for spec, outcome in outcomes if outcome.refusal]
        except OrbitError as error:
            problems = [(each.companions[0], f"{error}; submit it again")]
        for spec, why in problems[:1]:
            each.fail(
                SubmitFailure.ERROR, f"it is in {each.sent.endpoint.name}, but its {Ref.to(spec).kind} is not: {why}"
            )
        return each

    def _why_not(self, each: Submission, endpoint: Endpoint) -> str:
        own = each.why_not(endpoint, skips_unsupported=self._terms.skip_unsupported)
        beyond = (why for ids, why in each.bounds if self._connections.id_of(endpoint) not in ("", *ids))
        return own or next(beyond, "")

    def _why_not_new(self, each: Submission, endpoint: Endpoint) -> str:
        return self._why_not(each, endpoint) or self._connections.first_lack(endpoint, each.secrets_needed(endpoint))

    def _against_file(self, each: Submission, endpoint: Endpoint) -> str:
        return f"but {why}" if (why := self._why_not(each, endpoint)) else ""

    def _take(self, each: Submission, sent: SentRequest, outcome: Outcome) -> None:
        if outcome.refusal and sent.landed:
            each.fail(SubmitFailure.ERROR, f"{sent.endpoint.name}, where it is, refused: {outcome.refusal.message}")
        elif outcome.refusal:
            each.sent = None
            if each.route:
                each.route.refused(sent.endpoint, outcome.refusal)
            else:
                self._advise(each)
        else:
            each.sent = sent._replace(landed=True)
            is_known_full = (each.answer is not None and not each.answer.hint) or not sent.endpoint.external
            each.queued |= not sent.landed and not sent.only_if_fits and is_known_full
            if each.effect is None or outcome.effect is not Effect.UNCHANGED:
                each.effect = outcome.effect
            each.done = sent.landed or not each.resumed


def _dead_end(route: Route) -> tuple[SubmitFailure, str]:
    if not route.setbacks:
        return SubmitFailure.NO_PLANE, "no Constellation is known; name one with --constellation"
    quotas_first = sorted(route.setbacks, key=lambda each: each not in route.over_quota)
    told = list(dict.fromkeys(f"{each.name or each.address}: {route.setbacks[each]}" for each in quotas_first))
    more = f"; and {len(told) - _SETBACKS_TOLD} more" if told[_SETBACKS_TOLD:] else ""
    no_room = any(each.cause in (Cause.NO_ROOM, Cause.NEVER_FITS) for each in route.refusals)
    return (
        SubmitFailure.NO_ROOM if no_room else SubmitFailure.ERROR,
        f"no Constellation took it. {'; '.join(told[:_SETBACKS_TOLD])}{more}",
    )
