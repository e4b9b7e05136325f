"""Sends a Mission in Orbit's own form to Kubernetes, with its files."""

import secrets
from contextlib import suppress
from dataclasses import replace

from orbit_api.client.connections.external import ApplyTerms
from orbit_api.client.kubernetes.adapter import marks, sets
from orbit_api.client.kubernetes.adapter.api import JOBS, LIMIT_RANGES, Api
from orbit_api.client.kubernetes.adapter.applying import apply_set
from orbit_api.client.kubernetes.adapter.job_files import FILES_ANNOTATION, JobFiles, token_of
from orbit_api.client.kubernetes.adapter.pod_files import Helpers, has_files
from orbit_api.client.kubernetes.adapter.translation import values_manifest, workload_manifest
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.admission import without_default_cpu
from orbit_api.model.mission import Mission
from orbit_api.model.payload import Payload
from orbit_api.model.proposals import Cause, Effect, Proposal, Refused, refused
from orbit_api.primitives.errors import InvalidInput, TransferFailed
from orbit_api.rules.resources import CPU


class Sender:
    """Holds one user's settings: the bucket, the image for work that has none, and the image that copies files."""

    def __init__(self, files_store: str, default_image: str, files_image: str) -> None:
        self.files = JobFiles(files_store)
        self._default_image = default_image
        self._files_image = files_image

    def manifest(self, api: Api, mission: Mission, token: str, *, expires: bool, is_own: bool = True) -> Json:
        """The Mission's manifest. Raises Refused. Another user's work gets neither this user's image nor signature."""
        mission = _with_image(mission, self._default_image) if is_own and self._default_image else mission
        module, sized = mission.modules[0], mission
        has_default_cpu = any(each.default_cpu for one in mission.modules for each in one.payloads)
        ranges = _limit_ranges(api, mission.team) if has_default_cpu or has_files(module) else []
        if has_default_cpu and any(CPU in each.get("defaultRequest", ()) for each in ranges):
            sized = replace(mission, modules=tuple(map(without_default_cpu, mission.modules)))
        manifest = workload_manifest(sized, Helpers(token, self._files_image, ranges), expires=expires)
        if has_files(module):
            manifest["metadata"]["annotations"][FILES_ANNOTATION] = self.files.place(mission, token)
        return (
            marks.with_definition(manifest, mission, signs=is_own) if has_files(module) or mission.movable else manifest
        )

    def send(self, api: Api, mission: Mission, proposal: Proposal, terms: ApplyTerms, there: list[Json]) -> Effect:
        """Sends a Mission. `there` has the existing workloads with its name. Raises Refused."""
        expires = proposal.if_version == 0 or any("ttlSecondsAfterFinished" in each.get("spec", ()) for each in there)
        token = next(filter(None, map(token_of, there)), "") or secrets.token_hex(16)
        manifest = self.manifest(api, mission, token, expires=expires)
        for found in there:
            is_retry = marks.notes_on(found).get(sets.REQUEST_ANNOTATION) == proposal.request_id
            if proposal.if_version == 0 and is_retry:
                return Effect.CREATED
            if proposal.if_version == 0 or found["kind"] != manifest["kind"]:
                raise refused(Cause.CONFLICT, f"it already has a {found['kind']} {mission.key}")
        if proposal.if_version == 0:
            manifest["metadata"]["annotations"][sets.REQUEST_ANNOTATION] = proposal.request_id or "none"
        objects = [*map(values_manifest, terms.values), manifest]
        if there or terms.dry_run or not has_files(mission.modules[0]):
            return apply_set(api, objects, proposal.user, terms)
        apply_set(api, objects, proposal.user, terms._replace(dry_run=True, show=lambda _: None, tell=lambda _: None))
        if mission.modules[0].downloads and not mission.modules[0].attached:
            self.files.check_links_will_last()
        try:
            if upload := terms.upload_for(mission):
                self.files.put_upload(token, upload)
            self.files.link(api, mission, token)
            effect = apply_set(api, objects, proposal.user, terms)
        except (Refused, TransferFailed):  # After any other error, the Job may be there.
            self.files.clean_up(api, mission.team, token)
            raise
        with suppress(Refused, TransferFailed):  # The Job runs even if it cannot be made the owner of its links.
            self.files.link(api, mission, token, api.get(JOBS.path(*mission.key)))
        return effect


def _with_image(mission: Mission, image: str) -> Mission:
    """Sets the image of each Payload that has only a command. Work that cannot have an image is returned unchanged."""

    def filled(payloads: tuple[Payload, ...]) -> tuple[Payload, ...]:
        return tuple(replace(each, image=image) if each.command and not each.image else each for each in payloads)

    try:
        modules = (
            replace(m, payloads=filled(m.payloads), init_payloads=filled(m.init_payloads)) for m in mission.modules
        )
        return replace(mission, modules=tuple(modules))
    except InvalidInput:
        return mission


def _limit_ranges(api: Api, namespace: str) -> list[Json]:
    """The items of the namespace's LimitRanges. The API server has already derived defaults from any bounds."""
    with suppress(Refused):
        return [item for each in api.list(LIMIT_RANGES, namespace) for item in each["spec"].get("limits") or ()]
    return []
