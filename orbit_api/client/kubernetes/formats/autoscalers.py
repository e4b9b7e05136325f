"""HorizontalPodAutoscalers: autoscaling/v1, v2 and the betas of v2."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import ConfigDict, Field

from orbit_api.client.kubernetes.formats.schema import Object, Part
from orbit_api.model.running import Portion
from orbit_api.model.scaling import Autoscaler, Pace, Percents, RateLimit, Select
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.rules.quantity import parse_quantity
from orbit_api.rules.resources import CPU, Resources

_SCALABLE = ("Deployment", "ReplicaSet", "StatefulSet")
# Where v1 keeps what only v2 can say.
_HIDDEN_FIELDS = ("autoscaling.alpha.kubernetes.io/metrics", "autoscaling.alpha.kubernetes.io/behavior")
_OWN_NAMES = {
    "min_replicas": "minReplicas",
    "max_replicas": "maxReplicas",
    "utilization": "metrics",
    "average": "metrics",
}


class Closed(Part):
    """A part that allows no unknown key, because a misspelt key would silently change the scaling."""

    model_config = ConfigDict(extra="forbid")


class MetricTarget(Closed):
    type: str = ""
    average_utilization: int | None = None
    average_value: str | float | None = None


class ResourceMetric(Closed):
    name: str
    target: MetricTarget = MetricTarget()
    target_average_utilization: int | None = None
    target_average_value: str | float | None = None


class Metric(Part):
    type: str
    resource: ResourceMetric | None = None


class ScalingPolicy(Closed):
    type: Literal["Pods", "Percent"]
    value: int
    period_seconds: int


class Rules(Closed):
    stabilization_window_seconds: int | None = None
    select_policy: Select = Select.MAX
    policies: tuple[ScalingPolicy, ...] = ()
    tolerance: str | float | None = None


class Behavior(Closed):
    scale_up: Rules = Rules()
    scale_down: Rules = Rules()


class Reference(Part):
    kind: str
    name: str


class Spec(Closed):
    scale_target_ref: Reference
    min_replicas: int = 1
    max_replicas: int
    cpu_percent: int | None = Field(None, alias="targetCPUUtilizationPercentage")
    metrics: tuple[Metric, ...] = ()
    behavior: Behavior = Behavior()


class HorizontalPodAutoscaler(Object):
    spec: Spec


def autoscaler_of(read: HorizontalPodAutoscaler) -> Autoscaler:
    spec = read.spec
    for key in _HIDDEN_FIELDS:
        if key in read.metadata.annotations:
            raise InvalidInput("is not read; export this as autoscaling/v2", "metadata", "annotations", key)
    with at("spec"):
        if spec.scale_target_ref.kind not in _SCALABLE:
            kind = quoted(spec.scale_target_ref.kind)
            raise InvalidInput(f"Orbit scales a {', '.join(_SCALABLE)}, and not a {kind}", "scaleTargetRef", "kind")
        targets: dict[bool, dict[str, Any]] = {True: {}, False: {}}
        for is_share, resource, target in _targets(spec):
            if targets[is_share].setdefault(resource, target) != target:
                raise InvalidInput(f"has two targets of one type for {quoted(resource)}", "metrics")
        with at("metrics"):
            utilization, average = Percents.parse(targets[True]), Resources.parse(targets[False])
        with at("behavior"):
            up, down = _pace(spec.behavior.scale_up, "scaleUp"), _pace(spec.behavior.scale_down, "scaleDown")
        try:
            return Autoscaler(
                name=read.metadata.name,
                team=read.metadata.namespace,
                mission=spec.scale_target_ref.name,
                min_replicas=spec.min_replicas,
                max_replicas=spec.max_replicas,
                utilization=utilization,
                average=average,
                up=up,
                down=down,
            )
        except InvalidInput as error:
            raise InvalidInput(error.cause, *(_OWN_NAMES.get(str(step), step) for step in error.place)) from None


def _targets(spec: Spec) -> Iterator[tuple[bool, str, object]]:
    """Yields (whether the target is a share of the request, the resource, the target)."""
    if spec.cpu_percent is not None:
        yield True, CPU, spec.cpu_percent
    for position, metric in enumerate(spec.metrics):
        with at("metrics", position):
            if metric.type != "Resource":
                raise InvalidInput(
                    f"Orbit has no {quoted(metric.type)} metrics, only Resource (cpu and memory)", "type"
                )
            if not (resource := metric.resource):
                raise InvalidInput("is required", "resource")
            percent = resource.target.average_utilization or resource.target_average_utilization
            value = resource.target.average_value or resource.target_average_value
            if bool(percent) == bool(value):
                raise InvalidInput("needs either averageUtilization or averageValue, above 0", "resource", "target")
        yield bool(percent), resource.name, percent or value


def _pace(rules: Rules, field: str) -> Pace:
    with at(field):
        tolerance = None if rules.tolerance is None else parse_quantity(str(rules.tolerance))
        if tolerance is not None and not 0 <= tolerance <= 1000:
            raise InvalidInput(f"must be a fraction, such as 0.1, not {quoted(rules.tolerance)}", "tolerance")
        return Pace(
            window_s=rules.stabilization_window_seconds,
            tolerance=None if tolerance is None else float(tolerance),
            limits=tuple(
                RateLimit(change=Portion(f"{each.value}{'%' * (each.type == 'Percent')}"), period_s=each.period_seconds)
                for each in rules.policies
            ),
            select=rules.select_policy,
        )
