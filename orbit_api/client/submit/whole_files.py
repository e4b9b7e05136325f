"""Sends a file of manifests: whole to Kubernetes, or else its first Mission to another kind of cluster."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from orbit_api.client.submit.in_flight import Submission, cannot_take, is_kubernetes
from orbit_api.client.submit.pool import Connections
from orbit_api.client.submit.send_once import Sender
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.client.submit.terms import SubmitFailure, Submitted
from orbit_api.model.keys import DEFAULT_TEAM

if TYPE_CHECKING:
    from orbit_api.client.kubernetes.formats.object_sets import ObjectSet


class WholeFiles:
    """Sends files of manifests, and marks as done the `submissions` that were sent, or failed, with their file.

    `dropped` has the kind and name of each object that a Constellation would not be sent.
    """

    def __init__(
        self,
        sender: Sender,
        connections: Connections,
        submissions: Sequence[Submission],
        dropped: Collection[tuple[str, str]],
        files: Sequence["ObjectSet"],
    ) -> None:
        self._sender = sender
        self._connections = connections
        self._by_key = {each.key: each for each in submissions}
        self._dropped = set(dropped)
        self._identities = cache(partial(_identities_in, files if files[1:] else ()))

    def send(self, objects: "ObjectSet") -> list[Submitted]:
        members = [self._by_key[each.key] for each in objects.missions if each.key in self._by_key]
        leads = self._leads(objects, members)
        placed = [each for each in leads if self._is_placed(each)] if leads[1:] else leads
        results: list[tuple[Submission, Submitted]] = []
        for lead in placed or self._sender.by_hint(leads):
            outcomes = [(lead, each) for each in self._sender.run([lead])]
            is_open = not placed and all(e.failure in (SubmitFailure.ERROR, SubmitFailure.NO_ROOM) for _, e in outcomes)
            results = results + outcomes if placed or is_open else outcomes
            if not placed and not is_open:
                break
        goes_on = any(result.effect and not _is_whole(result) for _, result in results)
        for each in members:
            each.done, each.is_parted = each is members[0] or not goes_on, True
        return [
            replace(result, mission=each, diff=result.diff * (each is lead.sized[0]))
            for lead, result in results
            for each in (lead.sized if _is_whole(result) or not goes_on else [result.mission])
        ]

    def _leads(self, objects: "ObjectSet", members: Sequence[Submission]) -> list[Submission]:
        """A Submission for each namespace that the file could go to.

        The namespace is the team, and varies by context.
        """
        groups: dict[str, set[str]] = {}
        for endpoint in self._sender.copies.candidates if objects.needs_namespace else ():
            namespace = self._connections.external(endpoint).namespace if endpoint.external else DEFAULT_TEAM
            groups.setdefault(namespace, set()).add(self._connections.id_of(endpoint))
        lost = [each for each in (*objects.files.unknown, *objects.files.read) if each in self._dropped]
        beyond = "only Kubernetes runs all of this file" if len(members) < len(objects.missions) else ""
        beyond = beyond or (cannot_take(lost) if lost else "")
        leads = []
        for namespace, ids in groups.items() or [(DEFAULT_TEAM, set())]:
            own = objects if namespace == DEFAULT_TEAM else replace(objects, namespace=namespace)
            lead = replace(members[0]) if own is objects and not beyond else Submission(own.missions[0])
            lead.leads, lead.beyond_others, lead.is_generated = own, beyond, own.is_generated
            lead.bounds = [(ids, f"its namespace is not {namespace}")] * (len(groups) > 1)
            lead.spared = self._identities(namespace)
            leads.append(lead)
        return leads

    def _is_placed(self, lead: Submission) -> bool:
        """Whether a cluster with the lead's namespace already has any of the file's workloads or volume claims."""
        copies, ((ids, _),) = self._sender.copies, lead.bounds
        homes = [copy.home for found in copies.find([each.key for each in lead.sized]).values() for copy in found]
        homes += copies.with_claims(lead.leads.claims if lead.leads else ())
        return any(self._connections.id_of(each) in ids for each in homes)


def _identities_in(files: Sequence["ObjectSet"], namespace: str) -> set[tuple[str, str, str]]:
    """Each object's (kind, namespace, name). Each is also listed with no namespace, for cluster-scoped kinds."""
    objects = (each for file in files for each in replace(file, namespace=namespace).objects)
    return {(e["kind"], where, e["metadata"]["name"]) for e in objects for where in ("", e["metadata"]["namespace"])}


def _is_whole(result: Submitted) -> bool:
    return is_kubernetes(Endpoint(result.constellation, result.address))
