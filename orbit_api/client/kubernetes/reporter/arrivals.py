"""Counts recently created pods, which a plane uses to settle its intents."""

from collections import OrderedDict

from orbit_api.client.kubernetes.reporter.objects import Json, PodUsage
from orbit_api.model.reports import Arrival
from orbit_api.primitives import limits
from orbit_api.rules.resources import Resources

INTENT_ANNOTATION = "orbit/intent"


class Arrivals:
    """A kind of pod is reported until none has appeared for `kept_s`."""

    def __init__(self, kept_s: float) -> None:
        self._kept_s = kept_s
        # The count, and when the last pod appeared.
        self._seen = OrderedDict[tuple[str, Resources, str], tuple[int, float]]()

    def note(self, usage: PodUsage, pod: Json, now_s: float, count: int = 1) -> None:
        intent_id = pod.get("metadata", {}).get("annotations", {}).get(INTENT_ANNOTATION, "")[: limits.ID_LENGTH]
        kind = usage.namespace, usage.requests, intent_id
        self._seen[kind] = self._seen.pop(kind, (0, 0.0))[0] + count, now_s
        if len(self._seen) > limits.ARRIVALS:
            self._seen.popitem(last=False)

    def listed(self, now_s: float) -> tuple[Arrival, ...]:
        while self._seen and now_s - next(iter(self._seen.values()))[1] > self._kept_s:
            self._seen.popitem(last=False)
        return tuple(
            Arrival(namespace=namespace, requests=requests, intent_id=intent_id, count=count)
            for (namespace, requests, intent_id), (count, _) in self._seen.items()
        )
