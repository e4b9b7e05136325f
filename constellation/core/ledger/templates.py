"""The data that many records have in common. Each value is created once, and the records share it."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from msgspec import Struct

from orbit_api.model.job_options import JobOptions
from orbit_api.model.keys import MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.schedule import Schedule
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import BoundedDict, bounded_cache, footprint
from orbit_api.rules.constraints import Requirement
from orbit_api.rules.envelope import Qos
from orbit_api.rules.quota import QuotaAmounts, charge
from orbit_api.rules.resources import PODS, Resources

_FIELDS = [each.name for each in fields(Mission) if each.name not in ("name", "team")]
_fields_of = attrgetter(*_FIELDS)
_RULE_BYTES = 200  # The size of one Module reference, label, dependency or requirement.


class Template(Struct, frozen=True, cache_hash=True, gc=False):
    """A Mission without its name and team. Its fields from `is_job` on follow from the others."""

    modules: tuple[Module, ...]
    priority_class: str
    priority: int | None
    preempts: bool | None
    gang: bool
    user: str
    labels: Labels
    after: tuple[str, ...]
    after_any: tuple[str, ...]
    held: bool
    schedule: Schedule | None
    waits_for_quota: bool
    movable: bool
    movable_to: tuple[Requirement, ...]
    deadline_s: float
    job: JobOptions | None
    is_job: bool
    is_batch: bool
    has_tasks: bool  # Whether a Module has an array or completions.
    is_per_node: bool  # Whether any Module is per-node.
    needs_settling: bool  # Whether admission has more to settle than defaults: an account, whole nodes, an environment.
    footprint: int

    @staticmethod
    def of(mission: Mission) -> "Template":
        return _templates.get(values := _fields_of(mission)) or _new_template(mission, values)

    @property
    def dependencies(self) -> tuple[str, ...]:
        conditional = (each.mission for each in self.job.conditions) if self.job else ()
        return tuple(dict.fromkeys((*self.after, *self.after_any, *conditional)))

    def named(self, key: MissionKey) -> Mission:
        return Mission(name=key.name, team=key.team, **dict(zip(_FIELDS, _fields_of(self), strict=True)))


class Size(Struct, frozen=True, cache_hash=True, gc=False):
    """What a capsule holds. `amounts` are its requests with its pod slot, and `charge` is what quotas count."""

    requests: Resources
    limits: Resources
    qos: Qos
    holds_secret: bool
    amounts: Resources
    charge: QuotaAmounts


@bounded_cache(8192)
def size_of(requests: Resources, limits: Resources, qos: Qos, holds_secret: bool) -> Size:
    return Size(requests, limits, qos, holds_secret, Resources.total([requests, {PODS: 1}]), charge(requests, limits))


@bounded_cache(8192, attrgetter("footprint"))
def size_in(module: Module) -> Size:
    envelope = module.envelope
    return size_of(envelope.requests, envelope.limits, envelope.qos, module.holds_secret)


def _new_template(mission: Mission, values: tuple[Any, ...]) -> Template:
    modules, rules = mission.modules, sum(len(each) for each in values if isinstance(each, tuple | dict))
    template = Template(
        **dict(zip(_FIELDS, values, strict=True)),
        is_job=mission.is_job,
        is_batch=mission.is_batch,
        has_tasks=any(each.array or each.completions for each in modules),
        is_per_node=any(each.per_node for each in modules),
        needs_settling=bool(mission.job)
        or any(each.account or each.exclusive or each.inherits_environment for each in modules),
        footprint=_RULE_BYTES * rules + sum(each.footprint for each in modules) + footprint(mission.job or ()),
    )
    _templates.put(values, template, template.footprint)
    return template


_templates = BoundedDict[tuple[Any, ...], Template]()
