import pytest

from orbit_api import InvalidInput
from orbit_api.client.files.job_logs.reader import read_job_logs
from orbit_api.primitives import limits

SWF = """; Version: 2.2
; MaxProcs: 8
1   0 5 100  4 -1 -1  2 600 -1 1 7 1 -1 -1 -1 -1 -1
2  30 0  50  3 -1 -1 -1  40 -1 1 9 1 -1 -1 -1 -1 -1
3  31 0   0  1 -1 -1  1  60 -1 5 9 1 -1 -1 -1 -1 -1
4  32 0  10 -1 -1 -1 -1  60 -1 5 9 1 -1 -1 -1 -1 -1
5  33 0  10  1 -1 -1  1  -1 -1 1 9 1 -1 -1 -1 -1 -1
"""
SACCT = """JobID|User|Account|Submit|Start|End|Elapsed|Timelimit|AllocTRES|State
7|ada|ml|2026-01-31T09:00:00|2026-01-31T09:00:05|2026-02-01T10:00:35|1-01:00:30|2-00:00:00|cpu=8,mem=16G,node=2|COMPLETED
7.batch||ml|2026-01-31T09:00:05|2026-01-31T09:00:05|2026-02-01T10:00:35|1-01:00:30||cpu=4,mem=8G,node=1|COMPLETED
8_1|bo|bio|2026-01-31T09:01:00|2026-01-31T09:02:00|2026-01-31T09:12:00|10:00|UNLIMITED|cpu=1,mem=500M,node=1|FAILED
8_[2-9]|bo|bio|2026-01-31T09:01:00|Unknown|Unknown|00:00:00|01:00:00||PENDING
9|bo|bio|2026-01-31T09:03:00|None|2026-01-31T09:04:00|00:00:00|01:00:00||CANCELLED by 1001
"""
TABLE = """name,cpu_milli,memory_mib,submit_s,run_s,time_limit_s,team,user,replicas
a,2000,1024,-5,100,600,ml,ada,3
b,500,1,1700000000.5,0,,,,
"""


@pytest.fixture
def read(write):
    return lambda text, name="log.txt": read_job_logs(write(name, text))[0]


def facts(log):
    """Name, team, user, submit, run, limit, and each Module's replicas and CPU."""
    return [
        (
            *(job.mission.name, job.mission.team, job.mission.user, job.submit_s, job.run_s),
            job.mission.modules[0].time_limit_s,
            [(each.replicas, each.requests["cpu"]) for each in job.mission.modules],
        )
        for job in log.jobs
    ]


def test_swf_jobs_are_gangs_of_the_processors_that_they_asked_for(read):
    log = read(SWF)
    assert facts(log) == [("1", "7", "7", 0, 100, 600, [(2, 1000)]), ("2", "9", "9", 30, 50, 40, [(3, 1000)])]
    assert all(job.mission.gang for job in log.jobs)
    assert log.left_out == {"with no run time": 1, "with no processors": 1, "with no time limit": 1}


def test_an_swf_log_that_has_no_limits_at_all_is_replayed_without(read):
    assert facts(read(SWF.splitlines()[-1])) == [("5", "9", "9", 33, 10, 0, [(1, 1000)])]


def test_sacct_gives_jobs_and_not_their_steps(read):
    log, nine_s = read(SACCT), 1769850000
    assert facts(log) == [
        ("7", "ml", "ada", nine_s, 90030, 172800, [(2, 4000)]),
        ("8_1", "bio", "bo", nine_s + 60, 600, 0, [(1, 1000)]),
    ]
    assert [job.mission.total["memory"] for job in log.jobs] == [16 << 30, 500 << 20]
    assert log.left_out == {"that have not ended": 1, "that never ran": 1}


@pytest.mark.parametrize(
    ("columns", "cells", "cpus", "gpus", "memory_mib", "replicas"),
    [
        ("AllocTRES", "billing=9,cpu=7,gres/gpu=4,gres/gpu:a100=4,mem=7G,node=3", 7, 4, 7168, 3),
        ("ReqTRES", "cpu=2,gres/gpu:v100=1,gres/gpu:t4=1,node=1", 2, 2, 0, 1),
        ("NCPUS|NNodes|ReqMem", "8|2|100Mc", 8, 0, 800, 2),
        ("AllocCPUS|NNodes|ReqMem", "2K|4|1Gn", 2048, 0, 4096, 4),
        ("NCPUS", "5", 5, 0, 0, 5),
    ],
)
def test_slurms_totals_are_dealt_to_the_jobs_nodes(read, columns, cells, cpus, gpus, memory_mib, replicas):
    (job,) = read(f"JobID|Submit|ElapsedRaw|TimelimitRaw|{columns}\n1|1000|60|5|{cells}\n").jobs
    total, modules = job.mission.total, job.mission.modules
    assert (total["cpu"], total.get("gpu", 0), total.get("memory", 0)) == (cpus * 1000, gpus * 1000, memory_mib << 20)
    assert (sum(each.replicas for each in modules), {each.time_limit_s for each in modules}) == (replicas, {300})


def test_a_table_has_a_clock_of_any_origin(read):
    log = read(TABLE)
    assert facts(log) == [
        ("a", "ml", "ada", -5, 100, 600, [(3, 2000)]),
        ("b", "default", "", 1700000000.5, 0, 0, [(1, 500)]),
    ]
    assert log.jobs[0].mission.gang


@pytest.mark.parametrize("text", [SWF, SACCT, TABLE], ids=["swf", "sacct", "table"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\n\n").encode("utf-16"),
        lambda text: f"Jobs of January\n\n{text}",
    ],
    ids=["crlf", "utf-16 and empty rows", "title"],
)
def test_a_log_as_people_save_it_gives_the_same_jobs(read, text, save):
    assert facts(read(save(text))) == facts(read(text))


def test_sacct_with_a_bar_at_each_lines_end_or_in_several_pieces(read):
    assert facts(read(SACCT.replace("\n", "|\n"))) == facts(read(SACCT))
    assert facts(read(SACCT * 2)) == facts(read(SACCT)) * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SWF.replace(" 50 ", " 5o "), r"log.txt, line 4: field 4 \(run time\): '5o' is not a number"),
        (SWF + "6 1 2 3\n", "line 8: has 4 fields"),
        (SACCT.replace("|10:00|", "|ten|"), "line 4: elapsed: 'ten' is not a length of time"),
        (SACCT.replace("mem=16G", "mem=lots"), "line 2: 'lots' is not an amount of memory"),
        ("JobID|User|Elapsed|NCPUS\n1|ada|1:00|1\n", "has no column Submit; make the file with `sacct "),
        (TABLE.replace("ada,3", "ada,1.5"), "line 2: replicas: must be a whole number"),
        (TABLE.replace(",100,", ",,"), "line 2: run_s: is empty"),
        ("name,cpu_milli,memory_mib\na,1,1\n", "needs a column submit_s"),
        ("\n".join(SACCT.splitlines()[::4]), "holds no job to replay; left out: 1 that have not ended"),
        ("hello\n", "is not a job log"),
    ],
)
def test_a_bad_log_names_the_place_and_the_cause(read, text, message):
    with pytest.raises(InvalidInput, match=message):
        read(text)


def test_a_log_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "LOGGED_JOBS", 1)
    with pytest.raises(InvalidInput, match="past the limit of 1 jobs"):
        read(SWF)


@pytest.mark.parametrize("name", ['"x', "a|b", "a|b|c|d|e|f|g", "two\nlines", "a|\n\nb|c", 'say "hi"\n', "\n7"])
@pytest.mark.parametrize("position", [0, 1, 3, 5])
def test_a_jobs_name_may_hold_anything_and_stand_anywhere(read, name, position):
    def log(first_name):
        rows = [["JobID", "User", "Submit", "Elapsed", "NCPUS"]]
        rows += [[str(n), "ada", "2026-01-31T09:00:00", "01:00", str(n)] for n in (1, 2, 3)]
        for row, cell in zip(rows, ("JobName", "plain", first_name, "last"), strict=True):
            row.insert(position, cell)
        return facts(read("".join("|".join(row) + "\n" for row in rows)))

    assert log(name) == log("plain")
    assert len(log(name)) == 3


def test_a_row_that_is_cut_short_or_ambiguous_is_refused(read):
    with pytest.raises(InvalidInput, match="line 2: has 3 cells"):
        read("JobID|JobName|Submit|Elapsed|NCPUS\n1|a|2026-01-31\n2|b|2026-01-31|01:00|1\n")
    with pytest.raises(InvalidInput, match="a bar in a name is ambiguous"):
        read("JobID|JobName|Submit|Elapsed|NCPUS|Comment\n1|a|b|2026-01-31|01:00|1|\n")


@pytest.mark.parametrize(
    ("column", "cell", "each"),
    [
        ("AllocGRES", "gpu:2", 1),
        ("AllocGRES", "7696487:4", 2),
        ("AllocGRES", "mps:9,gpu:v100:4", 2),
        ("ReqGRES", "gpu:2", 2),
    ],
)
def test_gpus_are_read_from_an_older_sacct(read, column, cell, each):
    (job,) = read(f"JobID|Submit|Elapsed|NCPUS|NNodes|{column}\n1|2026-01-31T09:00:00|01:00|4|2|{cell}\n").jobs
    assert job.mission.modules[0].requests["gpu"] == each * 1000


def test_sacct_as_a_spreadsheet_saves_it_with_words_in_its_header_and_days_for_dates(read):
    log = read("Job ID,Submit,Elapsed,Alloc CPUS\n7,46053.3756944444,00:10:00,2\n")
    assert [(each.submit_s, each.run_s) for each in log.jobs] == [(1769850060, 600)]
