"""Orbit's public Python API: the names that this module exports, and nothing else.

Each is imported when it is first used, so that a program pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orbit_api.client.connections.constellation import ConstellationClient
    from orbit_api.client.connections.fleet import FleetClient
    from orbit_api.client.files.bundle import Bundle
    from orbit_api.client.files.reader import read_files
    from orbit_api.client.files.tables import Table
    from orbit_api.client.files.upload import Upload
    from orbit_api.client.jobs.handle import Job, JobFailed
    from orbit_api.client.jobs.run import Jobs
    from orbit_api.client.submit.missions import submit
    from orbit_api.client.submit.terms import SubmitFailure, Submitted, SubmitTerms
    from orbit_api.model.execution import Execution, LogChunk, Usage
    from orbit_api.model.hints import Answer, Hint, Need, Question, Rejection
    from orbit_api.model.history import EndedRun, HistoryFilter, RunEnd, UsageTotal
    from orbit_api.model.mission import Mission, Module, Payload, Restart, Spread
    from orbit_api.model.node import Node
    from orbit_api.model.policy import Bounds, FairShare, LimitRange, PriorityClass, Quota, Ratios
    from orbit_api.model.proposals import Cause, Effect, Kind, Outcome, Proposal, Ref, Refusal, Refused
    from orbit_api.model.queue import QueuedWork, TeamShare
    from orbit_api.model.reasons import Reason
    from orbit_api.model.records import (
        AdmittedMission,
        Capsule,
        CapsuleState,
        Commit,
        Event,
        Progress,
        Snapshot,
        Standing,
        Status,
    )
    from orbit_api.model.reports import (
        Arrival,
        Consumption,
        Health,
        Member,
        NodeClass,
        Pool,
        QuotaRoom,
        Roster,
        Shape,
        Summary,
        TeamAmount,
        TeamConsumption,
        TeamRanges,
    )
    from orbit_api.model.running import Port, Portion, Probe, Rollout, WarningSignal
    from orbit_api.model.scaling import Autoscaler, Pace, Percents, RateLimit, Recommendation, Select
    from orbit_api.model.schedule import Overlap, Schedule
    from orbit_api.model.secrets import ConfigMap, Contents, EnvSource, Mount, Secret
    from orbit_api.model.services import (
        DisruptionBudget,
        DisruptionStatus,
        RolloutStatus,
        ServiceEndpoint,
        ServiceVersion,
    )
    from orbit_api.model.status import MissionState, MissionStatus
    from orbit_api.model.transfers import Input, Session, Terminal
    from orbit_api.primitives.errors import (
        Denied,
        HistoryGone,
        InvalidInput,
        LogUnavailable,
        NameTaken,
        OrbitError,
        Overloaded,
        TransferFailed,
        Unreachable,
        Unsupported,
    )
    from orbit_api.primitives.frozen import Labels
    from orbit_api.rules.constraints import AffinityTerm, Operator, Requirement, Taint, TaintEffect, Toleration
    from orbit_api.rules.envelope import Qos
    from orbit_api.rules.quota import QuotaAmounts
    from orbit_api.rules.resources import Resources
    from orbit_api.rules.waits import ResourceWait

__all__ = [
    "AdmittedMission",
    "AffinityTerm",
    "Answer",
    "Arrival",
    "Autoscaler",
    "Bounds",
    "Bundle",
    "Capsule",
    "CapsuleState",
    "Cause",
    "Commit",
    "ConfigMap",
    "ConstellationClient",
    "Consumption",
    "Contents",
    "Denied",
    "DisruptionBudget",
    "DisruptionStatus",
    "Effect",
    "EndedRun",
    "EnvSource",
    "Event",
    "Execution",
    "FairShare",
    "FleetClient",
    "Health",
    "Hint",
    "HistoryFilter",
    "HistoryGone",
    "Input",
    "InvalidInput",
    "Job",
    "JobFailed",
    "Jobs",
    "Kind",
    "Labels",
    "LimitRange",
    "LogChunk",
    "LogUnavailable",
    "Member",
    "Mission",
    "MissionState",
    "MissionStatus",
    "Module",
    "Mount",
    "NameTaken",
    "Need",
    "Node",
    "NodeClass",
    "Operator",
    "OrbitError",
    "Outcome",
    "Overlap",
    "Overloaded",
    "Pace",
    "Payload",
    "Percents",
    "Pool",
    "Port",
    "Portion",
    "PriorityClass",
    "Probe",
    "Progress",
    "Proposal",
    "Qos",
    "Question",
    "QueuedWork",
    "Quota",
    "QuotaAmounts",
    "QuotaRoom",
    "RateLimit",
    "Ratios",
    "Reason",
    "Recommendation",
    "Ref",
    "Refusal",
    "Refused",
    "Rejection",
    "Requirement",
    "ResourceWait",
    "Resources",
    "Restart",
    "Rollout",
    "RolloutStatus",
    "Roster",
    "RunEnd",
    "Schedule",
    "Secret",
    "Select",
    "ServiceEndpoint",
    "ServiceVersion",
    "Session",
    "Shape",
    "Snapshot",
    "Spread",
    "Standing",
    "Status",
    "SubmitFailure",
    "SubmitTerms",
    "Submitted",
    "Summary",
    "Table",
    "Taint",
    "TaintEffect",
    "TeamAmount",
    "TeamConsumption",
    "TeamRanges",
    "TeamShare",
    "Terminal",
    "Toleration",
    "TransferFailed",
    "Unreachable",
    "Unsupported",
    "Upload",
    "Usage",
    "UsageTotal",
    "WarningSignal",
    "read_files",
    "submit",
]

# The modules that define them, the lightest first.
_HOMES = (
    "primitives.errors",
    "primitives.frozen",
    "rules.resources",
    "rules.quota",
    "rules.constraints",
    "rules.envelope",
    "rules.waits",
    "model.reasons",
    "model.execution",
    "model.running",
    "model.transfers",
    "model.secrets",
    "model.schedule",
    "model.mission",
    "model.node",
    "model.services",
    "model.scaling",
    "model.policy",
    "model.proposals",
    "model.queue",
    "model.reports",
    "model.records",
    "model.hints",
    "model.history",
    "model.status",
    "client.connections.fleet",
    "client.connections.constellation",
    "client.submit.terms",
    "client.submit.missions",
    "client.files.upload",
    "client.jobs.handle",
    "client.jobs.run",
    "client.files.tables",
    "client.files.reader",
)

if not TYPE_CHECKING:

    def __getattr__(name):
        for home in _HOMES if name in __all__ else ():
            if value := getattr(import_module(f"orbit_api.{home}"), name, None):
                return value
        raise AttributeError(f"module 'orbit_api' has no attribute {name!r}")

    def __dir__():
        return __all__
