"""One process of a capsule, as it is declared."""

from dataclasses import dataclass

from orbit_api.model.job_options import Streams
from orbit_api.model.keys import MAIN
from orbit_api.model.running import Port, Probe, check_command
from orbit_api.model.secrets import EnvSource, Mount
from orbit_api.primitives import limits as most
from orbit_api.primitives.checks import (
    check_name,
    check_range,
    check_size,
    check_text,
)
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.envelope import check_within_limits
from orbit_api.rules.resources import Resources


@dataclass(frozen=True, slots=True, kw_only=True)
class Payload:
    """One process of a capsule.

    An agent with `--ignore-images` runs the `command` on the node itself, unless the Payload `needs_image`.
    `args` follow the command or the image's entrypoint. `run_as` is [USER][:GROUP] in the image.
    expands: in the command, `args` and `env`, $(NAME) is a variable and $$ is a dollar sign, as in Kubernetes.
    ports: reserved on the node, and passed to the process in environment variables.
    container_ports: Kubernetes' containerPorts. Reserved only on a node with an agent, whose network is shared.
    liveness, startup: the Payload is restarted when either probe fails. No other probe runs until `startup` passes.
    script: starts with #!, and runs instead of the command's first word, which only gives the script its name.
    streams: files for the standard streams. Their paths may have Slurm's patterns, such as %j.
    """

    name: str = MAIN
    requests: Resources = Resources()
    limits: Resources = Resources()
    image: str = ""
    command: tuple[str, ...] = ()
    env: Labels = Labels()
    working_dir: str = ""
    sidecar: bool = False
    readiness: Probe | None = None
    args: tuple[str, ...] = ()
    needs_image: bool = False
    default_cpu: bool = False
    env_from: tuple[EnvSource, ...] = ()
    mounts: tuple[Mount, ...] = ()
    stdin: bool = False
    tty: bool = False
    run_as: str = ""
    ports: tuple[Port, ...] = ()
    container_ports: tuple[Port, ...] = ()
    liveness: Probe | None = None
    startup: Probe | None = None
    expands: bool = False
    script: bytes = b""
    streams: Streams | None = None
    umask: int | None = None

    def __post_init__(self) -> None:
        check_name(self.name, "name")
        check_text(self.image, "image", longest=1024)
        check_command(self.command, "command")
        check_text(self.working_dir, "working_dir", longest=4096)
        for variable, value in self.env.items():
            if not variable or "=" in variable:
                raise InvalidInput(f"{quoted(variable)} is not the name of a variable", "env")
            check_command((variable, value), "env", variable)
        check_within_limits(self.requests, self.limits)
        check_command(self.args, "args")
        check_size(self.env_from, most.LABEL_VALUES, "env_from")
        check_size(self.mounts, most.LABEL_VALUES, "mounts")
        check_text(self.run_as, "run_as")
        if self.needs_image and not self.image:
            raise InvalidInput("is required with needs_image", "image")
        if self.tty and not self.stdin:
            raise InvalidInput("needs stdin", "tty")
        if self.container_ports and not all(each.number for each in self.container_ports):
            raise InvalidInput("each needs a number; to have one chosen, use ports", "container_ports")
        if self.script or self.streams or self.umask is not None:
            self._check_on_node()

    def _check_on_node(self) -> None:
        check_range(self.umask or 0, 0, 0o777, "umask")
        if self.image or self.tty or not self.command:
            field = "script" if self.script else "streams" if self.streams else "umask"
            raise InvalidInput("needs a command, and cannot go with an image or a terminal", field)
        if self.script and not self.script.startswith(b"#!"):
            raise InvalidInput("must start with #! and the path of an interpreter, such as #!/bin/sh", "script")

    @property
    def probes(self) -> dict[str, Probe]:
        """The probes that are set, by field name."""
        return {name: probe for name in ("startup", "readiness", "liveness") if (probe := getattr(self, name))}

    @property
    def runs_only_in_image(self) -> bool:
        return self.needs_image or bool(self.image and not self.command)

    @property
    def uses_secrets(self) -> bool:
        """Whether the Payload uses any Secret or ConfigMap."""
        return bool(self.env_from or self.mounts)
