"""Schedules mean what they mean to Kubernetes."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from orbit_api import InvalidInput, Schedule
from orbit_cli.demo.processes import wait_for

MONDAY_S = datetime(2026, 3, 2, 12, tzinfo=UTC).timestamp()


def days(cron, count):
    schedule, at_s = Schedule(cron=cron), MONDAY_S
    return [datetime.fromtimestamp(at_s := schedule.next_s(at_s), UTC).day for _ in range(count)]


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("0 0 */2 * 1", [3, 5, 7, 9, 11, 13, 15, 16]),
        ("0 0 20 * */5", [6, 8, 13, 15, 20, 22]),
        ("0 0 * * 1/2", [4, 6, 9, 11]),
        ("0 0 */1 * mon", [9, 16]),
        ("0 0 5,* * 1", [9, 16]),
        ("0 0 ?/10 * ?", [11, 21, 31, 1]),
    ],
)
def test_days(cron, expected):
    assert days(cron, len(expected)) == expected


@pytest.mark.parametrize("cron", ["@every 30s", "@every 1d", "@every", "@every -1h"])
def test_a_period_that_is_too_short_or_is_none_is_refused(cron):
    with pytest.raises(InvalidInput, match="cron"):
        Schedule(cron=cron)


def test_the_controller_makes_up_for_the_same_last_time(mixed):
    """Each is told that it last ran ten days ago, and then makes a Job for the latest time that it has missed."""
    since = datetime.now(UTC).replace(microsecond=0) - timedelta(days=10)
    crons = [f"0 0 {day} * {weekday}" for day in ("*/2", "*/3", "2/7", "1,*") for weekday in ("1", "*/3", "1/2", "5,?")]
    crons += ["@every 7h", "@every 1h30m", "@weekly"]
    pod = {"restartPolicy": "Never", "containers": [{"name": "c", "image": "c"}]}
    for number, cron in enumerate(crons):
        spec = {"schedule": cron, "timeZone": "UTC", "suspend": True}
        spec["jobTemplate"] = {"spec": {"parallelism": 0, "template": {"spec": pod}}}
        path = "/apis/batch/v1/namespaces/kube-public/cronjobs"
        mixed.east.call("POST", path, {"metadata": {"name": f"c{number}"}, "spec": spec})
        mixed.east.call("PATCH", f"{path}/c{number}/status", {"status": {"lastScheduleTime": f"{since:%FT%TZ}"}})
        mixed.east.call("PATCH", f"{path}/c{number}", {"spec": {"suspend": False}})

    def made():
        jobs = json.loads(mixed.east.kubectl("get", "jobs", "-n", "kube-public", "-o", "json").stdout)["items"]
        return len(jobs) >= len(crons) and [each["metadata"] for each in jobs]

    for job in wait_for(made, "a Job of each", 60):
        cron = crons[int(job["name"][1:].partition("-")[0])]
        theirs = datetime.fromisoformat(job["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"])
        made_s = datetime.fromisoformat(job["creationTimestamp"]).timestamp()
        assert (cron, Schedule(cron=cron).latest_s(made_s, since.timestamp())) == (cron, theirs.timestamp())
    mixed.east.kubectl("delete", "cronjobs", "--all", "-n", "kube-public")
