import re

import pytest

from benchmarks import replay
from constellation.core.scheduler.queue.order import QueueOrder

NODES = "name,cpu_milli,memory_mib\na,2000,4096\nb,2000,4096\n"
HEADER = "name,cpu_milli,memory_mib,submit_s,run_s,time_limit_s,team,replicas\n"


@pytest.fixture
def simulate(lab, write):
    def simulate(rows, *flags, run=lab.json, **settings):
        files = "--nodes", write("nodes.csv", NODES), "--workload", write("jobs.csv", HEADER + rows)
        return run("simulate", "--timed", *files, *flags, **settings)

    return simulate


def starts(result):
    return {each["name"]: each["start_s"] for each in result["jobs"]}


@pytest.mark.parametrize("origin_s", [0, -500, 1_700_000_000])
def test_fifo_backfills_by_limits_on_the_logs_own_clock(simulate, origin_s):
    jobs = [("first", 0, 100, 200, 3), ("wide", 1, 50, 50, 4), ("long", 2, 10, 300, 1), ("short", 3, 500, 60, 1)]
    rows = "".join(f"{name},1000,1,{origin_s + at},{run},{limit},t,{size}\n" for name, at, run, limit, size in jobs)
    result = simulate(rows, "--order", "fifo")
    assert {name: at - origin_s for name, at in starts(result).items()} == {
        "first": 0,
        "short": 3,
        "wide": 100,
        "long": 150,
    }
    assert (result["mean_wait_s"], result["max_wait_s"], result["span_s"]) == ((99 + 148) / 4, 148, 160)
    assert result["cut_short"] == 1
    assert result["mean_bounded_slowdown"] == pytest.approx((1 + 149 / 50 + 158 / 10 + 1) / 4)
    assert result["cpu_utilisation"] == pytest.approx((300 + 200 + 10 + 60) / (4 * 160))


def test_orders_are_compared_and_teams_are_told_apart(simulate, lab):
    rows = "".join(f"s{n},1000,1,0,100,100,sweep,1\n" for n in range(20)) + "late,1000,1,1,100,100,other,1\n"
    fair, fifo = simulate(rows, "--order", "fair,fifo")
    assert (starts(fair)["late"], starts(fifo)["late"]) == (100, 500)
    assert [(each["team"], each["started"], each["max_wait_s"]) for each in fair["teams"]] == [
        ("sweep", 20, 500),
        ("other", 1, 99),
    ]
    assert "\nother " in simulate(rows, run=lab.orbit).stdout


def test_shares_and_quotas_come_from_files_beside_the_log(simulate, write):
    policy = write("shares.yaml", "{kind: FairShare, team: t, most: {cpu: 1}}")
    rows = "x,1000,1,0,10,10,t,1\ny,1000,1,0,10,10,t,1\n"
    assert starts(simulate(rows, "--workload", policy)) == {"x": 0, "y": 10}


def test_a_job_that_never_starts_says_why_and_holds_up_nothing(simulate, lab):
    rows = "huge,3000,1,0,10,10,t,1\nx,1000,1,1,10,10,t,1\nx,1000,1,2,10,10,t,1\n"
    result = simulate(rows)
    assert [(each["name"], each["start_s"]) for each in result["jobs"]] == [("huge", None), ("x", 1), ("x", 2)]
    assert "short of cpu" in result["jobs"][0]["reason"]
    assert "1 job never started" in simulate(rows, run=lab.orbit).stdout


def test_a_node_of_many_cpus_holds_a_job_of_as_many_processors(lab, write):
    nodes, log = "name,cpu_milli,memory_mib\nn,128000,1\n", "1 0 0 9 128 -1 -1 128 9 -1 1 7 1 -1 -1 -1 -1 -1\n"
    files = "--nodes", write("nodes.csv", nodes), "--workload", write("log.swf", log)
    assert starts(lab.json("simulate", "--timed", *files)) == {"1": 0}


def test_in_a_fleet_work_queues_where_the_wait_is_shortest(simulate):
    rows = "long,2000,1,0,9000,9000,t,1\nshort,2000,1,0,100,100,t,1\nnext,2000,1,20,10,10,t,1\n"
    long, short, following = simulate(rows, "--constellations", 2)["jobs"]
    assert long["constellation"] != short["constellation"] == following["constellation"]
    assert following["start_s"] == 100


@pytest.mark.slow
def test_fifo_gives_the_published_slowdown_of_easy_backfilling(data):
    assert replay.measure(QueueOrder.FIFO).slowdown == pytest.approx(replay.PUBLISHED_EASY, rel=0.05)


@pytest.mark.slow
def test_fair_order_halves_that_and_starves_nothing(data):
    figures = replay.measure(QueueOrder.FAIR)
    assert (figures.slowdown <= 48, figures.longest_wait_s <= 400_000) == (True, True), figures


def test_with_moves_a_job_goes_to_the_constellation_that_empties_early(simulate):
    rows = "early,2000,1,0,100,9000,t,1\nlate,2000,1,0,1000,1000,t,1\nnext,2000,1,20,10,10,t,1\n"
    assert starts(simulate(rows, "--constellations", 2))["next"] == 1000
    result = simulate(rows, "--constellations", 2, "--rebalance")
    early, late, moved = result["jobs"]
    assert (moved["moved_from"], moved["constellation"]) == (late["constellation"], early["constellation"])
    assert (moved["start_s"], result["moves"]) == (105, 1)


def test_the_html_report_is_one_file_with_each_order_team_and_size(lab, write, tmp_path):
    nodes = write("nodes.csv", "name,cpu_milli,memory_mib\nn,4000,4096\n")
    log = write("log.csv", "name,team,cpu_milli,memory_mib,submit_s,run_s\na,<b>,4000,1,0,100\nb,ml,2000,1,0,100\n")
    words, report = ("simulate", "--nodes", nodes, "--workload", log, "--html"), tmp_path / "report.html"
    lab.orbit(*words, report, "--timed", "--order", "fifo,fair")
    html = report.read_text()
    heights = [[point.split(",")[1] for point in each.split()] for each in re.findall(r'points="([^"]*)"', html)]
    assert (heights[0][0], heights[0][-1], len(heights)) == ("0.0", "100.0", 4)  # All of the CPUs, and then half.
    assert all(each in html for each in ("&lt;b&gt;", ">ml<", "3 to 4 CPUs", ">fifo<", ">fair<", "1m40s"))
    assert not re.search(r"<b>|<script|src=|href=|url\(", html)
    assert "needs --timed" in lab.orbit(*words, report, code=1).stderr
    assert "can be written" in lab.orbit(*words, tmp_path / "no" / "r.html", "--timed", code=1).stderr
