"""Takes Missions along their routes, a batch at a time, so that none can end up in two clusters.

Every request is written in the client's state before it is sent. Only a definite refusal strikes it out. While
it stands, that Mission goes nowhere else, in this run or a later one.
"""

import secrets
from collections.abc import Mapping, Sequence

from orbit_api.client.connections.any_cluster import work_id
from orbit_api.client.submit.copies import Copies
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.discovery import endpoints_in, merged
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.in_flight import Submission, is_kubernetes
from orbit_api.client.submit.pool import NOT_SENT, Connections
from orbit_api.client.submit.route import Destinations, Route
from orbit_api.client.submit.state.store import ClientState, Endpoint, SentRequest
from orbit_api.client.submit.terms import SubmitFailure, Submitted, SubmitTerms
from orbit_api.model.hints import Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Cause, Effect, Outcome, Proposal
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
        named, seen = [Endpoint("", address) for address in terms.constellations], merged(listed, remembered)
        selector = Selector(terms.selector, terms.selector_requirements)
        self._destinations = Destinations(
            connections, named, seen, selector, terms.prefer, not terms.now, terms.awaits_image_agent, tell
        )
        self._addresses = {endpoint.address for endpoint in (*named, *seen)}
        self._allowed = self._destinations._replace(seen=()) if terms.only_named else self._destinations
        roster = None if terms.only_named else hints.roster
        self._copies = Copies(self._allowed, roster, is_complete=bool(named) or not terms.planes)

    @property
    def knows_kubernetes(self) -> bool:
        return any(map(is_kubernetes, (*self._allowed.named, *self._allowed.seen)))

    def run(self, submissions: list[Submission]) -> list[Submitted]:
        batch = self._prepare(submissions)
        while going := [each for each in batch if not each.done]:
            self._choose([each for each in going if not each.sent])
            by_endpoint: dict[Endpoint, list[Submission]] = {}
            for each in going:
                if not each.done and (endpoint := self._reach(each)):
                    by_endpoint.setdefault(endpoint, []).append(each)
            for endpoint, group in by_endpoint.items():
                self._send(endpoint, group)
            self._connections.forget_statuses()
        return [each.result() for each in batch]

    def _prepare(self, batch: list[Submission]) -> list[Submission]:
        """Finds each one's earlier request or copy, or asks for its hint. Cuts the batch at one that is over budget."""
        earlier = self._earlier(batch)
        if gone := [sent for sent in earlier.values() if not self._terms.forget and self._is_gone(sent)]:
            self._state.settle(landed=[], dropped=gone)
            earlier = self._earlier(batch)
        unknown = [each for each in batch if each.key not in earlier and not self._terms.forget]
        copies = self._copies.find({mission.key: None for each in unknown for mission in each.sized})
        for position, each in enumerate(batch):
            if each.key in earlier and not self._terms.forget:
                each.sent, each.resumed = earlier[each.key], True
            elif not self._terms.forget:
                self._join_copy(each, copies)
            if not (each.sent or each.done or self._advise(each)):
                batch = batch[: position + 1]
                break
        if self._terms.forget:
            self._state.settle(landed=[], dropped=self._earlier(batch).values())
        return batch

    def _join_copy(self, each: Submission, copies: Mapping[MissionKey, Sequence[Endpoint]]) -> None:
        """Sends it to where it was found. Warns of a second copy, or refuses, if there is one or may be."""
        elsewhere = [home for mission in each.sized for home in copies.get(mission.key, ())]
        homes = copies.get(each.key) or list(filter(is_kubernetes, elsewhere))[:1]
        each.is_parted |= bool(elsewhere) and not homes
        twice = f"Mission {each.key} is in {' and '.join(map(str, homes))}; delete all but one"
        doubts = [twice] * len(homes[1:2]) if homes else list(self._copies.doubts)
        if doubts and self._terms.strict:
            each.fail(SubmitFailure.ERROR, f"{'; '.join(doubts[:_SETBACKS_TOLD])} (--strict)")
            return
        for doubt in doubts:
            self._destinations.tell(f"warning: {doubt}")
        if homes:
            each.sent, each.resumed = SentRequest(each.key, homes[0], secrets.token_hex(16), False, landed=True), True
            (each.sent,) = self._state.claim([each.sent], self._addresses)

    def _earlier(self, batch: list[Submission]) -> dict[MissionKey, SentRequest]:
        return self._state.sent_requests((each.key for each in batch), self._addresses)

    def _is_gone(self, sent: SentRequest) -> bool:
        """Whether it landed and has since been removed. It is then new work, which needs a hint and a budget."""
        endpoint = self._answering(sent.endpoint) if sent.landed else None
        return endpoint is not None and self._connections.lacks(endpoint, sent.mission)

    def _advise(self, each: Submission) -> bool:
        terms = self._terms
        each.answer = self._hints.ask(
            Question.about(
                each.sized,
                team=each.mission.team,
                selector=terms.selector,
                selector_requirements=terms.selector_requirements,
                prefer=terms.prefer,
                movable=each.mission.movable,
                intent_id="" if terms.only_named or each.mission.dependencies else work_id(each.key),
                ignore_budget=terms.ignore_budget,
            )
        )
        if each.answer and each.answer.over_budget and not terms.ignore_budget:
            reasons = "; ".join(rejection.reason for rejection in each.answer.rejections)
            each.fail(SubmitFailure.OVER_BUDGET, f"{reasons or 'over budget'} (--ignore-budget goes on anyway)")
        return not each.done

    def _choose(self, submissions: list[Submission]) -> None:
        """Takes the next step of each route, and writes it down."""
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
        """A chain stays where this client sent its earlier links."""
        team, destinations = each.mission.team, self._destinations
        if self._terms.only_named:
            return Route(self._allowed, each.mission, None, each.why_not)
        if not each.mission.dependencies:
            return Route(destinations, each.mission, each.answer, each.why_not)
        earlier = self._state.sent_requests([MissionKey(team, n) for n in each.mission.dependencies], self._addresses)
        if homes := merged(sent.endpoint for sent in earlier.values()):
            destinations = destinations._replace(named=homes, seen=())
        return Route(destinations, each.mission, None, each.why_not)

    def _against_terms(self, endpoint: Endpoint) -> str:
        """Why a Mission that went there before may not go there now, if it may not."""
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
        """Where to send it. It fails if that Constellation does not answer."""
        if each.sent is None:
            return None
        found, was = self._answering(endpoint := each.sent.endpoint), "is in" if each.sent.landed else "may be in"
        if found and each.resumed and (why := self._against_terms(found) or _against_file(each, found)):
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
        objects = group[0].leads.objects if group[0].leads and is_kubernetes(endpoint) else ()
        outcomes = self._connections.send(endpoint, proposals, objects, resumes=any(each.resumed for each in group))
        if isinstance(outcomes, NOT_SENT):
            # What an earlier run sent may be there all the same, so that stays on record.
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
            is_known_full = each.answer is not None or not sent.endpoint.external
            each.queued |= not sent.landed and not sent.only_if_fits and is_known_full
            if each.effect is None or outcome.effect is not Effect.UNCHANGED:
                each.effect = outcome.effect
            each.done = sent.landed or not each.resumed


def _against_file(each: Submission, endpoint: Endpoint) -> str:
    return f"but {why}" if (why := each.why_not(endpoint)) else ""


def _dead_end(route: Route) -> tuple[SubmitFailure, str]:
    if not route.setbacks:
        return SubmitFailure.NO_PLANE, "no Constellation is known; name one with --constellation"
    quotas_first = sorted(route.setbacks, key=lambda each: each not in route.over_quota)
    told = [f"{each.name or each.address}: {route.setbacks[each]}" for each in quotas_first]
    more = f"; and {len(told) - _SETBACKS_TOLD} more" if told[_SETBACKS_TOLD:] else ""
    no_room = any(each.cause in (Cause.NO_ROOM, Cause.NEVER_FITS) for each in route.refusals)
    return (
        SubmitFailure.NO_ROOM if no_room else SubmitFailure.ERROR,
        f"no Constellation took it. {'; '.join(told[:_SETBACKS_TOLD])}{more}",
    )
