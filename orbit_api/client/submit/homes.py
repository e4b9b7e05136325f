"""Works out, before anything is sent, which clusters each Mission is already in or is limited to."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from orbit_api.client.submit.copies import Copies, Copy
from orbit_api.client.submit.dialer import Tell
from orbit_api.client.submit.growth import growth
from orbit_api.client.submit.hint_source import HintSource
from orbit_api.client.submit.in_flight import Submission, is_kubernetes
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.silence import refusal_for, suspects
from orbit_api.client.submit.state.store import Endpoint, SentRequest
from orbit_api.client.submit.terms import SubmitFailure, SubmitTerms
from orbit_api.model.hints import Answer, Question
from orbit_api.model.keys import MissionKey
from orbit_api.model.records import Status

Found = Mapping[MissionKey, Sequence[Copy]]
_DOUBTS_TOLD = 5


class Homes:
    def __init__(
        self, terms: SubmitTerms, copies: Copies, hints: HintSource, connections: Connections, tell: Tell
    ) -> None:
        self._terms = terms
        self._copies = copies
        self._hints = hints
        self._connections = connections
        self._tell = tell

    def settle(self, each: Submission, found: Found, earlier: SentRequest | None) -> None:
        """Gives a Submission a request for each cluster that has it, or else its `bounds`. Fails it if neither is safe.

        `earlier` is this client's own record of where the Mission was sent.
        """
        homes = self._homes_of(each, found)
        if earlier and (not earlier.landed or not homes or not self._connections.id_of(earlier.endpoint)):
            each.sent = earlier
        elif homes:
            own = (home for home in homes if earlier and home.name == earlier.endpoint.name)
            each.sent = _request_to(next(own, homes[0]), each.key)
        if each.done:
            return
        if not each.sent:
            self._settle_new(each)
            return
        each.resumed, others = True, [home for home in homes if home.name != each.sent.endpoint.name]
        twice = f"Mission {each.key} is in {' and '.join(map(str, homes))}; delete all but one"
        if homes[1:] and (self._terms.strict or each.mission.is_job):
            self._doubt(each, [twice + ", or give --copies" * (not each.mission.is_job)])
        self._check_selector(each, homes)
        if self._terms.strict and not (each.done or each.mission.is_job):
            self._doubt(each, list(dict.fromkeys(f"{silent} did not answer" for silent in self._copies.silent)))
        if not each.done and self._is_within_budget(each, found):
            each.further = [replace(each, sent=_request_to(home, each.key), further=[], diffs=[]) for home in others]
            each.further += self._unchecked_copies(each)

    def _check_selector(self, each: Submission, homes: Sequence[Endpoint]) -> None:
        """Without a plane, a new client cannot tell which copies in Kubernetes or Slurm the selector means."""
        if not each.done and (self._terms.selector or self._terms.selector_requirements):
            statuses = ((home, self._connections.status(home)) for home in homes)
            unknown = [h for h, s in statuses if isinstance(s, Status) and not self._connections.knows_labels(h, s)]
            doubt = f"no plane gives the labels of {' and '.join(map(str, unknown))}, so the selector cannot be checked"
            if unknown and homes[1:]:
                each.fail(SubmitFailure.ERROR, f"{doubt}; name the clusters with --kube-context instead")
            elif unknown:
                self._doubt(each, [doubt])

    def _homes_of(self, each: Submission, found: Found) -> list[Endpoint]:
        """The clusters that have the Mission.

        A Kubernetes cluster counts if it has any workload of the Mission's file.
        """
        holdings: dict[Endpoint, set[MissionKey]] = {}
        for mission in each.sized:
            for home, _ in found.get(mission.key, ()):
                if all(self._connections.id_of(home) in ("", *ids) for ids, _ in each.bounds):
                    holdings.setdefault(home, set()).add(mission.key)
        homes = [home for home, keys in holdings.items() if each.key in keys or is_kubernetes(home)]
        each.is_parted |= bool(holdings) and not homes
        if homes[1:] and not set.intersection(*map(holdings.__getitem__, homes)):
            where = " and ".join(map(str, homes))
            each.fail(SubmitFailure.ERROR, f"parts of its file are in {where}; delete them from all but one")
        return homes

    def _settle_new(self, each: Submission) -> None:
        if keepers := self._copies.with_claims(each.leads.claims if each.leads else ()):
            why = f"the file's volume claims are in {' and '.join(map(str, keepers))}"
            each.bounds.append((set(map(self._connections.id_of, keepers)), why))
        elif exposers := self._copies.with_services(each.leads.services if each.leads else ()):
            why = f"the file's Services are in {' and '.join(map(str, exposers))}"
            each.bounds.append((set(map(self._connections.id_of, exposers)), why))
        is_at_risk = each.must_be_single and not (keepers and each.leads and not each.leads.has_named_job)
        if is_at_risk and (silent := self._suspects(each, self._terms.own_list)):
            each.fail(SubmitFailure.ERROR, refusal_for(silent, "it"))
        elif not each.is_generated:
            self._doubt(each, list(self._copies.doubts))

    def _unchecked_copies(self, each: Submission) -> list[Submission]:
        """A failure for each silent cluster that may have a copy of the service. The other copies are still updated."""
        terms, failures = self._terms, []
        own = () if terms.selector or terms.selector_requirements else terms.own_list
        silent = {str(endpoint): endpoint for endpoint in ([] if each.mission.is_job else self._suspects(each, own))}
        for endpoint in silent.values():
            if each.sent and endpoint.address != each.sent.endpoint.address:
                failures.append(failure := replace(each, sent=_request_to(endpoint, each.key), further=[], diffs=[]))
                failure.fail(SubmitFailure.ERROR, f"{endpoint} did not answer, and any copy there was not updated")
        return failures

    def _suspects(self, each: Submission, own: Sequence[str]) -> list[Endpoint]:
        return suspects(self._copies.silent, own, partial(self._hints.clusters_with_work, each.mission.team))

    def _doubt(self, each: Submission, doubts: Sequence[str]) -> None:
        if doubts and self._terms.strict:
            each.fail(SubmitFailure.ERROR, f"{'; '.join(doubts[:_DOUBTS_TOLD])} (--strict)")
            return
        for doubt in doubts:
            self._tell(f"warning: {doubt}")

    def _is_within_budget(self, each: Submission, found: Found) -> bool:
        before, after = [], []
        for home in self._homes_of(each, found):
            for mission in each.sized if is_kubernetes(home) else [each.sized_alone]:
                copies = [copy for copy in found.get(mission.key, ()) if copy.home.name == home.name]
                before += [copy.admitted.mission if copy.admitted else mission for copy in copies]
                after.append(mission)
        if not self._terms.ignore_budget and (needs := growth(before, after)):
            heed_budget(each, self._hints.ask(Question(modules=needs, team=each.mission.team), is_for_a_place=False))
        return not each.done


def heed_budget(each: Submission, answer: Answer | None) -> None:
    if answer and answer.over_budget:
        reasons = "; ".join(rejection.reason for rejection in answer.rejections)
        each.fail(SubmitFailure.OVER_BUDGET, f"{reasons or 'over budget'} (--ignore-budget goes on anyway)")


def _request_to(home: Endpoint, key: MissionKey) -> SentRequest:
    return SentRequest(key, home, secrets.token_hex(16), only_if_fits=False, landed=True)
