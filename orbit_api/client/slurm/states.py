"""The states of Slurm's jobs and the reasons why they wait, as `job_state_string` and `job_state_reason.c` spell them.

A job has ended only in a state that is known to be final. Any other state, such as a later release's, counts as
running.
"""

from orbit_api.model.reasons import Reason

WAITING = ("PENDING", "REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT", "EXPEDITING")
RUNNING = ("RUNNING", "CONFIGURING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT")
REVOKED = "REVOKED"  # Another cluster of a federation runs the job.
ENDED = {
    "COMPLETED": Reason.COMPLETED,
    "FAILED": Reason.ERROR,
    "CANCELLED": Reason.CANCELLED,
    "TIMEOUT": Reason.DEADLINE_EXCEEDED,
    "DEADLINE": Reason.DEADLINE_EXCEEDED,
    "OUT_OF_MEMORY": Reason.OOM_KILLED,
    "NODE_FAIL": Reason.NODE_LOST,
    "BOOT_FAIL": Reason.NODE_LOST,
    "PREEMPTED": Reason.PREEMPTED,
}
# Matched by prefix, because Slurm may print a sentence in place of a reason's name.
_WAITS = {
    Reason.NOT_YET_TRIED: ("None", "SchedDefer", "Cleaning", "Prolog"),
    Reason.NO_ROOM: ("Resources", "Priority", "Nodes required for job are", "ReqNodeNotAvail"),
    Reason.DEPENDENCY: ("Dependency",),
    Reason.CONCURRENCY_LIMIT: ("JobArrayTaskLimit",),
    Reason.OVER_QUOTA: ("Assoc", "QOSGrp", "QOSMax", "QOSJob", "QOSResource", "QOSTime", "QOSUsage", "Max"),
}


def why_waiting(reason: str, priority: str) -> Reason:
    """Maps Slurm's reason to a code. Slurm holds a job by setting its priority to 0, under many different reasons."""
    if priority == "0":
        return Reason.HELD
    return next((code for code, starts in _WAITS.items() if reason.startswith(starts)), Reason.EXTERNAL)
