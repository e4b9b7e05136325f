# Orbit's public names. `__init__.py` reads this file too.

from .client.connections.constellation import ConstellationClient as ConstellationClient
from .client.connections.fleet import FleetClient as FleetClient
from .client.files.bundle import Bundle as Bundle
from .client.files.reader import read_files as read_files
from .client.files.tables import Table as Table
from .client.files.upload import Upload as Upload
from .client.jobs.executor import CallFailed as CallFailed, Executor as Executor
from .client.jobs.handle import Job as Job, JobFailed as JobFailed
from .client.jobs.run import Jobs as Jobs
from .client.submit.missions import submit as submit
from .client.submit.terms import SubmitFailure as SubmitFailure, Submitted as Submitted, SubmitTerms as SubmitTerms
from .model.downtime import Downtime as Downtime
from .model.execution import Execution as Execution, LogChunk as LogChunk, Step as Step, Usage as Usage
from .model.features import Feature as Feature
from .model.hints import Answer as Answer, Hint as Hint, Need as Need, Question as Question, Rejection as Rejection
from .model.history import (
    EndedRun as EndedRun,
    HistoryFilter as HistoryFilter,
    RunEnd as RunEnd,
    UsageTotal as UsageTotal,
)
from .model.job_options import (
    Allocation as Allocation,
    Condition as Condition,
    JobOptions as JobOptions,
    Milestone as Milestone,
    NoticeEvent as NoticeEvent,
    Notify as Notify,
    PrivateEnvironment as PrivateEnvironment,
    Streams as Streams,
)
from .model.jobs import JobFilter as JobFilter, JobRecord as JobRecord, JobState as JobState
from .model.mission import Mission as Mission, Module as Module, Restart as Restart, Spread as Spread
from .model.node import Node as Node
from .model.payload import Payload as Payload
from .model.policy import (
    Bounds as Bounds,
    FairShare as FairShare,
    LimitRange as LimitRange,
    PriorityClass as PriorityClass,
    Quota as Quota,
    Ratios as Ratios,
)
from .model.proposals import (
    Cause as Cause,
    Effect as Effect,
    Kind as Kind,
    Outcome as Outcome,
    Proposal as Proposal,
    Ref as Ref,
    Refusal as Refusal,
    Refused as Refused,
)
from .model.queue import QueuedWork as QueuedWork, TeamShare as TeamShare
from .model.reasons import Reason as Reason
from .model.records import (
    AdmittedMission as AdmittedMission,
    Capsule as Capsule,
    CapsuleState as CapsuleState,
    Commit as Commit,
    Event as Event,
    Progress as Progress,
    Snapshot as Snapshot,
    Standing as Standing,
    Status as Status,
)
from .model.reports import (
    Arrival as Arrival,
    Consumption as Consumption,
    Health as Health,
    Member as Member,
    NodeClass as NodeClass,
    Pool as Pool,
    QuotaRoom as QuotaRoom,
    Roster as Roster,
    Shape as Shape,
    Summary as Summary,
    TeamAmount as TeamAmount,
    TeamConsumption as TeamConsumption,
    TeamRanges as TeamRanges,
)
from .model.running import (
    Port as Port,
    Portion as Portion,
    Probe as Probe,
    Rollout as Rollout,
    WarningSignal as WarningSignal,
)
from .model.scaling import (
    Autoscaler as Autoscaler,
    Pace as Pace,
    Percents as Percents,
    RateLimit as RateLimit,
    Recommendation as Recommendation,
    Select as Select,
)
from .model.schedule import Overlap as Overlap, Schedule as Schedule
from .model.secrets import (
    ConfigMap as ConfigMap,
    Contents as Contents,
    EnvSource as EnvSource,
    Mount as Mount,
    Secret as Secret,
)
from .model.services import (
    DisruptionBudget as DisruptionBudget,
    DisruptionStatus as DisruptionStatus,
    RolloutStatus as RolloutStatus,
    ServiceEndpoint as ServiceEndpoint,
    ServiceVersion as ServiceVersion,
)
from .model.status import MissionState as MissionState, MissionStatus as MissionStatus
from .model.transfers import Input as Input, Session as Session, Terminal as Terminal
from .primitives.errors import (
    Denied as Denied,
    HistoryGone as HistoryGone,
    InvalidInput as InvalidInput,
    LogUnavailable as LogUnavailable,
    NameTaken as NameTaken,
    OrbitError as OrbitError,
    Overloaded as Overloaded,
    TransferFailed as TransferFailed,
    Unreachable as Unreachable,
    Unsupported as Unsupported,
)
from .primitives.frozen import Labels as Labels
from .rules.constraints import (
    AffinityTerm as AffinityTerm,
    Operator as Operator,
    Requirement as Requirement,
    Taint as Taint,
    TaintEffect as TaintEffect,
    Toleration as Toleration,
)
from .rules.envelope import Qos as Qos
from .rules.quota import QuotaAmounts as QuotaAmounts
from .rules.resources import Resources as Resources
from .rules.waits import ResourceWait as ResourceWait
