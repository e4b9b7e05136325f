"""A CronJob, as a Mission with a schedule."""

from dataclasses import replace

from orbit_api.client.kubernetes.formats import schema
from orbit_api.client.kubernetes.formats.workloads import mission_of
from orbit_api.model.mission import Mission
from orbit_api.model.schedule import Overlap, Schedule
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.frozen import Labels

_KEYS = {
    "cron": "schedule",
    "time_zone": "timeZone",
    "starting_deadline_s": "startingDeadlineSeconds",
    "keep_succeeded": "successfulJobsHistoryLimit",
    "keep_failed": "failedJobsHistoryLimit",
}


class _JobTemplate(schema.Part):
    metadata: schema.Metadata = schema.Metadata()
    spec: schema.WorkloadSpec


class _CronJobSpec(schema.Watched):
    others = ""
    schedule: str
    job_template: _JobTemplate
    time_zone: str = "UTC"
    concurrency_policy: Overlap = Overlap.ALLOW
    starting_deadline_seconds: int = 0
    suspend: bool = False
    successful_jobs_history_limit: int = 3
    failed_jobs_history_limit: int = 1


class CronJob(schema.Object):
    spec: _CronJobSpec

    def job(self) -> schema.Workload:
        """The Job that this CronJob creates, with the CronJob's name."""
        own, template = self.metadata, self.spec.job_template
        merged = {
            "labels": Labels(own.labels | template.metadata.labels),
            "annotations": own.annotations | template.metadata.annotations,
        }
        return schema.Workload(metadata=own.model_copy(update=merged), spec=template.spec)


def scheduled_mission_of(cron_job: CronJob) -> Mission:
    spec = cron_job.spec
    try:
        schedule = Schedule(
            cron=spec.schedule,
            time_zone=spec.time_zone,
            overlap=spec.concurrency_policy,
            starting_deadline_s=spec.starting_deadline_seconds,
            keep_succeeded=spec.successful_jobs_history_limit,
            keep_failed=spec.failed_jobs_history_limit,
        )
    except InvalidInput as error:
        raise InvalidInput(error.cause, "spec", _KEYS[str(error.place[0])]) from None
    try:
        return replace(mission_of("Job", cron_job.job()), schedule=schedule, held=spec.suspend)
    except InvalidInput as error:
        raise error.within(*("spec", "jobTemplate") * (error.place[:1] in (("spec",), ("schedule",)))) from None
