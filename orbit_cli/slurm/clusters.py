"""The Constellations that a command speaks to: the user's own or, with -M, others of the fleet by name."""

import os
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.login import account_name
from orbit_api.model.jobs import CallerInfo
from orbit_api.model.keys import DEFAULT_TEAM
from orbit_api.primitives.address import DEFAULT_CONSTELLATION, THIS_JOB, parse_address
from orbit_cli.flags.profile_file import Profiles
from orbit_cli.slurm.arguments import Given, listed
from orbit_cli.slurm.errors import SlurmError, say


def setting(flag: str) -> str:
    """A setting from its ORBIT_* variable, or else from the profile. Inside a job, the profile is not read."""
    if (value := os.environ.get(f"ORBIT_{flag.upper()}")) or os.environ.get("ORBIT_CONSTELLATION") == THIS_JOB:
        return (value or "").replace(" ", ",") if flag in ("fleet", "constellation") else value or ""
    profiles = Profiles.read()
    name = os.environ.get("ORBIT_PROFILE") or profiles.current
    return profiles.named(name).get(flag, "") if name else ""


class Cluster:
    """One Constellation. By default, it is the Constellation that the user's variables or profile name."""

    def __init__(self, *addresses: str, caller: CallerInfo | None = None) -> None:
        self.addresses = addresses or tuple(listed(setting("constellation"))) or (DEFAULT_CONSTELLATION,)
        self.client = ConstellationClient(*self.addresses, certs=setting("certs") or None)
        self._caller = caller

    @property
    def caller(self) -> CallerInfo:
        self._caller = self._caller or self.client.jobs.caller()
        return self._caller

    @property
    def name(self) -> str:
        return self.caller.constellation

    @cached_property
    def user(self) -> str:
        return self.caller.user or account_name()

    @property
    def default_team(self) -> str:
        return setting("team") or next(iter(() if self.caller.is_operator else self.caller.teams), DEFAULT_TEAM)


class Clusters(list[Cluster]):
    """The clusters that -M names, or else the user's own cluster.

    `are_named` is false without -M. `are_all_here` is false if a cluster did not answer under `-M all`.
    """

    def __init__(self, names: str | None) -> None:
        names = names or os.environ.get("SLURM_CLUSTERS")
        self.are_named, self.are_all_here = bool(names), True
        wanted = listed(names)
        is_alone = not setting("fleet") and not listed(setting("constellation"))[1:]
        known = [Cluster()] if not wanted or is_alone else self._of_the_fleet()
        if not wanted or {"all", "-1"} & {each.lower() for each in wanted}:
            self.extend(known)
            return
        by_name, self.are_all_here = {each.name: each for each in known}, True
        for name in (each for each in wanted if each not in by_name):
            raise SlurmError(
                f"No cluster '{name}' is known, or it cannot be reached now; `sacctmgr list clusters` has them"
            )
        self.extend(by_name[each] for each in dict.fromkeys(wanted))

    def listings(self, given: Given) -> Iterator[Cluster]:
        """Yields each cluster after printing its heading. With --iterate, it repeats for ever."""
        has_headings = "noheader" not in given
        while True:
            if has_headings and given.keys() & {"long", "iterate"}:
                print(time.ctime())
            for cluster in self:
                if has_headings and self.are_named:
                    print(f"{os.linesep * (cluster is not self[0])}CLUSTER: {cluster.name}")
                yield cluster
            if not given.get("iterate", "").isdecimal():
                return
            print(flush=True)
            time.sleep(max(int(given["iterate"]), 1))

    @property
    def exit_code(self) -> int:
        return int(not self.are_all_here)

    def _of_the_fleet(self) -> list[Cluster]:
        from orbit_api.client.submit.dialer import Dialer
        from orbit_api.client.submit.discovery import Discovery

        planes, named = ([parse_address(each) for each in listed(setting(flag))] for flag in ("fleet", "constellation"))
        state_dir = Path(folder) if (folder := os.environ.get("ORBIT_STATE_DIR")) else None
        discovery = Discovery(planes, named, state_dir, Dialer(setting("certs") or None), say)
        callers = discovery.ask_each(lambda client: client.jobs.caller())
        self.are_all_here = not discovery.silent
        by_name = {
            caller.constellation: Cluster(at.address, caller=caller)
            for at, caller in sorted(callers.items(), key=lambda e: e[0].address == THIS_JOB)
        }
        return [by_name[name] for name in sorted(by_name)]
