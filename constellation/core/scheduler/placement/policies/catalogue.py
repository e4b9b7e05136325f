"""The policies by name. A new one is a subclass of Policy and a line here."""

from constellation.core.scheduler.placement.policies.pack import Pack
from constellation.core.scheduler.placement.policies.scoring import BestFit, FirstFit, LeastUtilised, Policy

POLICIES: dict[str, type[Policy]] = {"first-fit": FirstFit, "best-fit": BestFit, "spread": LeastUtilised, "pack": Pack}
DEFAULT_POLICY = "pack"
