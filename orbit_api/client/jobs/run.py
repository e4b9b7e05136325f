"""Runs commands on a fleet from Python: one at a time, or one for each of some values."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from orbit_api.client.connections.constellation import check_sendable
from orbit_api.client.files.upload import Upload
from orbit_api.client.jobs.definition import job_mission
from orbit_api.client.jobs.handle import Job
from orbit_api.client.jobs.launch import Launch
from orbit_api.client.login import login_name
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_even_if_expired, resolved
from orbit_api.client.submit.terms import SubmitTerms
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.payload import Payload
from orbit_api.model.proposals import Kind, Ref
from orbit_api.primitives import limits
from orbit_api.primitives.address import DEFAULT_CONSTELLATION
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources


class Jobs:
    """Sends one team's work to the Constellations at these addresses or, with `planes`, wherever a fleet has room.

    The work keeps running after this program exits, and `get` finds it again. `terms` are more fields of SubmitTerms,
    such as `files_store` and `slurm_hosts`.
    """

    def __init__(
        self,
        *constellations: str,
        planes: Sequence[str] = (),
        team: str = DEFAULT_TEAM,
        certs: str | PathLike[str] | None = None,
        **terms: Any,
    ) -> None:
        named = constellations or (() if planes else (DEFAULT_CONSTELLATION,))
        self._team = team
        self._terms = SubmitTerms(
            planes=planes, constellations=named, certs=Path(certs) if certs else None, user=login_name(), **terms
        )
        self._dialer = self._terms.dialer

    def run(
        self,
        command: Sequence[str],
        *,
        name: str = "",
        cpu: float | str | None = None,
        memory: str | None = None,
        gpu: float | str | None = None,
        image: str = "",
        env: Mapping[str, str] | None = None,
        upload: str | PathLike[str] | Upload | None = None,
        downloads: Sequence[str] = (),
        time_limit_s: float = 0.0,
        retries: int = 0,
        ranks: int = 0,
        after: Sequence[Job | str] = (),
        labels: Mapping[str, str] | None = None,
        **module: Any,
    ) -> Job:
        """Submits a command, as `orbit run --detach` does. `ranks` is --replicas, and `module` has more Module fields.

        `module` may also have a Payload's `script`, `streams`, `umask` and `working_dir`, a Mission's `job`, and
        `forget=True` for --forget. `upload` is a folder or an Upload.
        """
        for argument, words in (("command", command), ("downloads", downloads), ("after", after)):
            if isinstance(words, str):
                raise InvalidInput(f"must be a list, such as {words.split()[:3]}", argument)
        forget = bool(module.pop("forget", False))
        requests = Resources.parse(
            {key: str(n) for key, n in ((CPU, cpu), (MEMORY, memory), (GPU, gpu)) if n not in (None, "")}
        )
        of_payload = {key: module.pop(key) for key in ("script", "streams", "umask", "working_dir") if key in module}
        variables, options = Labels.parse(env or {}), module.pop("job", None)
        payload = Payload(command=tuple(map(str, command)), requests=requests, image=image, env=variables, **of_payload)
        homes = dict.fromkeys([*self._terms.constellations, *(each.address for each in after if isinstance(each, Job))])
        with ExitStack() as stack:
            upload = stack.enter_context(Upload(upload)) if upload and not isinstance(upload, Upload) else upload
            uploads = [upload] if isinstance(upload, Upload) else []
            digest = uploads[0].digest if uploads else ""
            mission = job_mission(
                payload,
                {"time_limit_s": time_limit_s, "upload": digest, "downloads": tuple(downloads)} | module,
                name=name,
                retries=retries,
                ranks=ranks,
                team=self._team,
                after=tuple(each if isinstance(each, str) else each.name for each in after),
                labels=Labels.parse(labels or {}),
                job=options,
            )
            check_sendable(mission)
            launch = Launch(
                mission,
                replace(self._terms, constellations=list(homes), uploads=uploads, forget=forget),
                lambda _: None,
            )
            if name:
                launch.check_name_is_free()
            endpoint = launch.submit()
        return Job(mission.key, endpoint.address, self._dialer)

    def map(self, command: Sequence[str], values: Iterable[object], *, at_once: int = 0, **options: Any) -> Job:
        """Submits an array with one task per value.

        The value is the command's last argument. See `run` for `options`.
        """
        if not (words := tuple(map(str, values))):
            raise InvalidInput("must not be empty", "values")
        replicas = min(at_once or len(words), limits.CAPSULES_PER_MISSION)
        return self.run(command, array=f"0-{len(words) - 1}", array_values=words, replicas=replicas, **options)

    def get(self, name: str | int) -> Job:
        """Finds work that was submitted before, from here or anywhere, by its Mission's name or its job id."""
        discovery = Discovery(self._terms.planes, self._terms.constellations, None, self._dialer, lambda _: None)
        ref = resolved(discovery, Ref(Kind.MISSION, str(name), self._team))
        return Job(MissionKey(ref.team, ref.name), find_even_if_expired(discovery, ref).address, self._dialer)
