"""Runs commands on a fleet from Python: one at a time, or one for each of some values."""

import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from orbit_api.client.files.upload import Upload
from orbit_api.client.jobs.handle import Job
from orbit_api.client.login import login_name
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_one
from orbit_api.client.submit.missions import submit_new
from orbit_api.client.submit.terms import SubmitTerms
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission, Module, Payload, Restart
from orbit_api.model.node import AGENT_LABEL
from orbit_api.model.proposals import Kind, Ref
from orbit_api.primitives import limits
from orbit_api.primitives.address import DEFAULT_CONSTELLATION
from orbit_api.primitives.errors import InvalidInput, OrbitError
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources


class Jobs:
    """Sends one team's work to the Constellations at these addresses or, with `planes`, wherever a fleet has room.

    The work goes on without this program, and `get` finds it again.
    """

    def __init__(
        self,
        *constellations: str,
        planes: Sequence[str] = (),
        team: str = DEFAULT_TEAM,
        certs: str | PathLike[str] | None = None,
    ) -> None:
        named = constellations or (() if planes else (DEFAULT_CONSTELLATION,))
        self._team = team
        self._terms = SubmitTerms(
            planes=planes, constellations=named, certs=Path(certs) if certs else None, user=login_name()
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
        upload: str | PathLike[str] | None = None,
        downloads: Sequence[str] = (),
        time_limit_s: float = 0.0,
        retries: int = 0,
        ranks: int = 0,
        after: Sequence[Job | str] = (),
        labels: Mapping[str, str] | None = None,
        **module: Any,
    ) -> Job:
        """Submits it, as `orbit run --detach` does. `ranks` is its --replicas, and `module` more fields of a Module."""
        for argument, words in (("command", command), ("downloads", downloads), ("after", after)):
            if isinstance(words, str):
                raise InvalidInput(f"must be a list, such as {words.split()[:3]}", argument)
        requests = Resources.parse({key: str(n) for key, n in ((CPU, cpu), (MEMORY, memory), (GPU, gpu)) if n})
        payload = Payload(
            command=tuple(map(str, command)),
            requests=requests,
            limits=Resources({MEMORY: requests[MEMORY]} if memory else {}),
            image=image,
            needs_image=bool(image),
            env=Labels.parse(env or {}),
        )
        before = [self.get(each) if isinstance(each, str) else each for each in after]
        terms = replace(self._terms, constellations=[before[0].address], only_named=True) if before else self._terms
        with ExitStack() as stack:
            uploads = [stack.enter_context(Upload(Path(upload)))] if upload else []
            fields: dict[str, Any] = {
                "payloads": (payload,),
                "restart": Restart.ON_FAILURE if retries else Restart.NEVER,
                "max_restarts": retries or None,
                "time_limit_s": time_limit_s,
                "node_selector": Labels({AGENT_LABEL: "true"}),
                "upload": uploads[0].digest if uploads else "",
                "downloads": tuple(downloads),
                "replicas": ranks or 1,
                "distributed": bool(ranks),
            }
            mission = Mission(
                name=name or name_for(payload.command or [image]),
                team=self._team,
                modules=(Module(**fields | module),),
                gang=bool(ranks),
                after=tuple(each.name for each in before),
                labels=Labels.parse(labels or {}),
            )
            result = submit_new(mission, replace(terms, uploads=uploads), lambda _: None)
        if result.failure:
            raise OrbitError(f"Mission {mission.key}: {result.reason}")
        return Job(mission.key, result.address, self._dialer)

    def map(self, command: Sequence[str], values: Iterable[object], *, at_once: int = 0, **options: Any) -> Job:
        """Submits an array with a task for each value, which is its command's last word. `options` are as for `run`."""
        if not (words := tuple(map(str, values))):
            raise InvalidInput("must not be empty", "values")
        replicas = min(at_once or len(words), limits.CAPSULES_PER_MISSION)
        return self.run(command, array=f"0-{len(words) - 1}", array_values=words, replicas=replicas, **options)

    def get(self, name: str) -> Job:
        """Finds work that was submitted before, from here or anywhere."""
        discovery = Discovery(self._terms.planes, self._terms.constellations, None, self._dialer, lambda _: None)
        endpoint = find_one(discovery, Ref(Kind.MISSION, name, self._team))
        return Job(MissionKey(self._team, name), endpoint.address, self._dialer)


def name_for(command: Sequence[str]) -> str:
    """After the script if there is one, as in `python train.py`, or else after the program."""
    script = next((word for word in command[1:2] if re.fullmatch(r"[\w./-]+\.\w+", word)), command[0])
    stem = re.sub(r"[^a-z0-9]+", "-", PurePosixPath(script).stem.lower())[:40].strip("-")
    return f"{stem or 'run'}-{secrets.token_hex(3)}"
