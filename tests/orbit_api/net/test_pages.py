"""The plane's and a Constellation's pages, in a real browser at two widths."""

import json
import re
import shlex
import time

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from orbit_api import Consumption, Health, InvalidInput, Kind, Labels, Proposal, Ref, TeamAmount
from orbit_cli.demo.processes import wait_for
from tests.harness.busy_fleet import full_cluster
from tests.harness.lab import ROOT, program
from tests.harness.making import amounts, job, mission, node
from tests.harness.web import HOSTILE, HTTP, browsing, get, set_width, summary, text_of, url_of

PHONE = 390
NAMEABLE = HOSTILE + "&x=#'"


@pytest.fixture(params=[1280, PHONE])
def browser(request, tmp_path):
    with browsing(program("chromium"), program("chromedriver"), tmp_path / "browser") as driver:
        set_width(driver, request.param)
        yield driver


def column(browser, table):
    return browser.execute_script(
        f"return [...document.querySelectorAll('#{table} tbody th')].map(each => each.innerText.split(/\\s/)[0])"
    )


def type_into(browser, name, text):
    """Returns once the page that it leads to has loaded, if it ends with Enter."""
    field = browser.find_element(By.NAME, name)
    field.clear()
    browser.execute_script("window.isOld = true")
    field.send_keys(text)
    if text.endswith("\n"):
        wait_for(
            lambda: browser.execute_script("return !window.isOld && document.readyState == 'complete'"), "the page"
        )


def check_page(browser, url):
    """It fits the screen, has run none of what users wrote, and has loaded nothing from elsewhere."""
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert ({each.startswith(url) for each in loaded}, browser.find_elements(By.TAG_NAME, "img")) == ({True}, [])
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.get_log("browser") == []


def test_the_planes_page(lab, write, browser):
    plane = lab.plane(*HTTP, "--stale-after", "10m", "--budgets", write("b.yaml", "teams: {ml: {cpu: 10}}"))
    fleet, url = lab.fleet(plane), url_of(plane)
    fleet.register(summary("eu-1"))
    fleet.register(summary(HOSTILE, health=Health.DEGRADED, health_reason=HOSTILE, labels=Labels({HOSTILE: HOSTILE})))
    teams = tuple(TeamAmount(team=team, amount=amounts(cpu=12)) for team in ("ml", HOSTILE))
    fleet.record_consumption(Consumption(constellation="eu-1", teams=teams))
    browser.get(url)
    assert text_of(browser, "#constellations").count(HOSTILE) == 4
    assert [
        each in text_of(browser, "#constellations tbody tr:last-child") for each in ("4 of 20", "cpu 6, memory 8Gi")
    ] == [True] * 2
    assert [each in text_of(browser, "#teams tbody tr") for each in ("over budget", "cpu 12 of 10")] == [True] * 2

    browser.find_element(By.NAME, "cpu").send_keys("5")
    fleet.register(summary("eu-1", used=15))
    wait_for(lambda: "15 of 20" in text_of(browser, "#live"), "a refresh")
    browser.find_element(By.NAME, "team").send_keys(HOSTILE + "\n")
    answer = wait_for(lambda: text_of(browser, "#answer"), "the answer")
    assert ("eu-1, score 0.25" in answer, "Passed over: 1 degraded" in answer) == (True, True)
    check_page(browser, url)
    browser.get(browser.find_element(By.LINK_TEXT, HOSTILE).get_attribute("href"))
    assert HOSTILE in text_of(browser, "#facts")
    check_page(browser, url)
    with pytest.raises(InvalidInput, match="page_url"):
        summary("x", page_url="javascript:alert(1)")

    browser.get(f"{url}/?memory=4GB")
    assert "did you mean 4Gi?" in text_of(browser, "#answer")


def test_the_page_with_a_thousand_constellations(lab, browser):
    plane = lab.plane(*HTTP, "--stale-after", "10m")
    fleet = lab.fleet(plane)
    for number in range(1000):
        fleet.register(
            summary(
                f"c{number:04}",
                health=Health.DEGRADED if number == 777 else Health.HEALTHY,
                labels=Labels(rack=str(number % 50)),
            )
        )
    browser.get(url_of(plane))
    assert text_of(browser, "#constellations tbody th").startswith("c0777")
    assert len(browser.page_source) < 200_000
    browser.execute_script("document.querySelector('nav a').click()")
    wait_for(lambda: "Page 2 of 10" in text_of(browser, "nav"), "the next page")
    browser.find_element(By.NAME, "find").send_keys("rack=49\n")
    wait_for(lambda: text_of(browser, "#constellations").count("rack=") == 20, "the search")


def test_it_refreshes_around_its_reader_or_says_why_not(lab, browser):
    plane = lab.plane(*HTTP, "--stale-after", "10m")
    fleet = lab.fleet(plane)
    for number in range(60):
        fleet.register(summary(f"c{number:02}"))
    browser.get(url_of(plane) + "/?cpu=1")
    place = "return [scrollY > 500, document.querySelector('.wide').scrollLeft, document.activeElement.innerText]"
    browser.execute_script(
        "document.querySelector('#c\\\\/c40 a').focus(); document.querySelector('.wide').scrollLeft = 60"
    )
    before = browser.execute_script(place)
    assert before == [True, 60 * browser.execute_script(f"return innerWidth == {PHONE}"), "c40"]
    fleet.register(summary("c40", used=15, health=Health.DEGRADED))  # Its row moves to the top.
    wait_for(lambda: "15 of 20" in text_of(browser, "#constellations tbody tr"), "a refresh")
    assert browser.execute_script(place)[1:] == before[1:]

    browser.execute_script(
        "scrollTo(0, 1500); getSelection().selectAllChildren(document.querySelector('#c\\\\/c30 a'))"
    )
    wait_for(lambda: "Paused" in text_of(browser, "#freshness"), "the pause")
    fleet.register(summary("c30", used=17))
    time.sleep(3.5)
    assert browser.execute_script("return [getSelection().toString(), scrollY]") == ["c30", 1500]
    browser.execute_script("getSelection().removeAllRanges()")
    wait_for(lambda: "17 of 20" in text_of(browser, "#live") and "Paused" not in text_of(browser, "#freshness"), "more")

    plane.kill()
    wait_for(lambda: re.search(r"Updated [4-9]s ago.*does not answer", text_of(browser, "#freshness"), re.S), "the age")
    assert browser.execute_script(
        "return [scrollY >= 1500, document.querySelector('#freshness').getBoundingClientRect().top]"
    ) == [True, 0]
    wait_for(lambda: re.fullmatch(r"[1-9][0-9]s ago", text_of(browser, "#answer.old #asked")), "the answer to be old")


def test_finding_and_asking_keep_each_other_and_mean_what_the_commands_do(lab, browser):
    plane = lab.plane(*HTTP, "--stale-after", "10m")
    for name, labels in {
        "a": {"region": "eu"},
        "b": {"region": "eu-west"},
        "c": {"subregion": "eu", "tier": "x"},
    }.items():
        lab.fleet(plane).register(summary(name, labels=Labels(labels)))
    browser.get(url := url_of(plane))
    type_into(browser, "find", "region=eu\n")
    assert (column(browser, "constellations"), text_of(browser, "#answer")) == (["a"], "")
    type_into(browser, "cpu", "1\n")
    assert (column(browser, "constellations"), "a, score" in text_of(browser, "#answer")) == (["a"], True)
    type_into(browser, "selector", "tier=x")
    type_into(browser, "find", "region notin (eu)\n")
    assert (column(browser, "constellations"), text_of(browser, "#answer li")[:8]) == (["b", "c"], "c, score")
    assert all(each in browser.current_url for each in ("find=region", "cpu=1", "selector=tier"))

    for query, said in (
        ("cpu=1&selector=region%3Deu,region%3Dus", "is given two values"),
        ("cpu=1&selector=region%3Deu&selector=region%3Dus", "is given two values"),
        ("cpu=1&selector=region%3Deu&selector=tier%3Dx", "No hint"),
        ("cpu=1&cpu=2", "is given twice"),
        ("find=region%3Deu,region%3Dus", "is given two values"),
    ):
        browser.get(f"{url}/?{query}")
        assert said in text_of(browser, "main")


def test_what_needs_attention_comes_first(lab, write, browser):
    budgets = {f"t{number:03}": {"cpu": 10} for number in range(150)} | {"zero": {"gpu": 0}, "idle-zero": {"gpu": 0}}
    plane = lab.plane(*HTTP, "--stale-after", "6s", "--budgets", write("b.json", json.dumps({"teams": budgets})))
    fleet, used = lab.fleet(plane), {f"t{number:03}": amounts(cpu=9) for number in range(150)}

    def record(name, teams):
        fleet.record_consumption(
            Consumption(constellation=name, teams=tuple(TeamAmount(team=t, amount=n) for t, n in teams.items()))
        )

    fleet.register(summary("z-dead"))
    record("z-dead", {"t149": amounts(cpu=3)})
    time.sleep(6)
    for number in range(250):
        fleet.register(summary(f"c{number:03}", health=Health.DEGRADED if number < 120 else Health.HEALTHY))
    record("c249", used | {"zero": amounts(gpu=1)})
    browser.get(url_of(plane))
    assert (
        " ".join(text_of(browser, "#counts").split())
        == "1 unreachable 120 degraded 130 healthy 2 over budget 1 with stale consumption"
    )
    assert (column(browser, "constellations")[0], column(browser, "teams")[:3]) == ("z-dead", ["zero", "t149", "t000"])
    assert text_of(browser, "#overruns") == "Over budget: zero, t149."
    assert re.search("stale.*z-dead, now silent", text_of(browser, "#teams tbody tr:nth-child(2)"), re.S)
    assert text_of(browser, "#teams").count("stale") == 1


def test_from_the_plane_to_a_constellation_and_a_missions_events(lab, browser):
    plane = lab.plane(*HTTP)
    cluster = full_cluster(lab, "--fleet", plane.address)
    wait_for(lambda: "speech" in get(url_of(plane)).text, "a report")
    browser.get(url_of(plane) + "/constellation?name=gpu-lab")
    wait_for(lambda: "They would fill all of its gpu" in text_of(browser, "#facts"), "its backlog")
    assert ("dedicated=inference:NoSchedule" in text_of(browser, "#kinds"), "A100" in text_of(browser, "#free")) == (
        True,
        True,
    )
    check_page(browser, url_of(plane))

    browser.find_element(By.PARTIAL_LINK_TEXT, "http://").send_keys(Keys.ENTER)
    wait_for(lambda: browser.title == "Constellation gpu-lab", "its own page")
    assert re.search(r"sweep.*in (59m|1h).*diffusion.*capsules fit together", text_of(browser, "#queue"), re.S)
    assert re.search(r"vision.*25.0%.*50.0%.*weight 2.*guaranteed gpu 16", text_of(browser, "#teams"), re.S)
    assert re.search(r"8 of 8 A100\s+sweep", text_of(browser, "#nodes"))

    client = lab.client(cluster)
    client.apply([node(NAMEABLE), Proposal(job(NAMEABLE, team=NAMEABLE, node_name=NAMEABLE), user=NAMEABLE)])
    wait_for(lambda: text_of(browser, "#missions").count(NAMEABLE) == 3, "a refresh")
    check_page(browser, url_of(cluster))
    client.cancel(NAMEABLE, team=NAMEABLE, user=NAMEABLE)
    browser.find_element(By.CSS_SELECTOR, "#missions a").send_keys(Keys.ENTER)
    events = wait_for(lambda: text_of(browser, "#events"), "its events")
    assert all(each in events for each in ("queued", f"placed on {NAMEABLE}", f"Cancelled: by {NAMEABLE}"))
    check_page(browser, url_of(cluster))
    cluster.kill()
    wait_for(browser.find_element(By.ID, "lost").is_displayed, "the notice")


def test_a_constellations_page_needs_no_script_and_stays_small(lab):
    cluster = lab.constellation("c", *HTTP, nodes=3000)
    client, url = lab.client(cluster), url_of(cluster)
    client.apply(
        [node("special", labels={"rack": "7"}), *(mission(f"m{n}", 99, team=f"t{n % 40}") for n in range(300))]
    )
    client.cordon("c-n2999")
    client.wait([Ref(Kind.MISSION, "m299", "t19")])

    def rows(query, kind):
        text = get(url + query).text
        assert len(text) < 100_000
        return re.findall(f'<tr id="{kind}/([^"]*)"', text)

    assert (rows("/", "n")[0], rows("/?find=rack%3D7", "n"), len(rows("/?nodes=999", "n"))) == (
        "c-n2999",
        ["special"],
        1,
    )
    assert len({*rows("/", "q"), *rows("/?queue=2", "q")}) == 50
    assert {each.split("/")[0] for kind in "qtm" for each in rows("/?team=t7", kind)} == {"t7"}
    assert [get(url + each).status_code for each in ("/mission?name=none", "/?find=a%3D1,a%3D2")] == [400, 400]


def test_a_constellations_page_follows_the_roles(lab, issue):
    certs = issue("constellation", "c")
    url = url_of(lab.constellation("c", *HTTP, "--certs", certs))

    def status(path, holder):
        files = holder and tuple(str(issue(holder, "x") / name) for name in ("tls.crt", "tls.key"))
        return get(url + path, verify=str(certs / "ca.crt"), cert=files).status_code

    for path in ("/", "/endpoints/traefik"):
        assert [status(path, holder) for holder in (None, "node", "reader", "team")] == [403, 403, 200, 200]


def is_on_screen(browser, selector):
    script = "const box = document.querySelector(arguments[0]).getBoundingClientRect();"
    return browser.execute_script(
        f"{script} return box.width > 0 && box.left >= 0 && box.right <= innerWidth", selector
    )


def test_the_plane_the_page_and_the_metrics_count_the_same_pending_work(lab, browser):
    plane = lab.plane(*HTTP)
    cluster = lab.constellation("c", *HTTP, "--fleet", plane.address)
    lab.client(cluster).apply([job("filler", 8, replicas=2), job("sweep", array="0-499", replicas=500)])
    browser.get(url_of(plane))
    wait_for(lambda: text_of(browser, "#constellations td:nth-child(5)").startswith("500"), "the plane's count")
    browser.get(url_of(cluster))
    assert "500 Pending" in text_of(browser, "#counts")
    assert 'orbit_pending{resource="pods"} 500.0' in get(url_of(cluster) + "/metrics").text


def test_asking_gives_the_real_cause_takes_edits_and_tolerations_and_outlasts_the_plane(lab, browser):
    plane = lab.plane(*HTTP)
    cluster = lab.constellation(
        "eu-1", "--fleet", plane.address, "--label", "region=eu", "--nodes", ROOT / "examples/nodes.yaml", nodes=0
    )
    taint = next(each for known in lab.client(cluster).snapshot().nodes for each in known.taints)
    wait_for(lambda: "eu-1" in get(url_of(plane)).text, "a report")
    browser.get(url_of(plane) + "/?gpu=1&selector=regoin%3Deu&team=mll")
    assert "No hint: no cluster matches the selector" in text_of(browser, "#answer")
    assert "The team mll is unknown" in text_of(browser, "#answer")
    type_into(browser, "selector", "region=eu")
    browser.find_element(By.XPATH, "//button[text()='Ask again']").click()
    wait_for(lambda: "No hint: no cluster can take it: only tainted nodes" in text_of(browser, "#answer"), "the edit")
    type_into(browser, "tolerate", f"{taint}\n")
    assert "eu-1, score" in text_of(browser, "#answer")
    plane.kill()
    type_into(browser, "gpu", "2")
    browser.find_element(By.XPATH, "//button[text()='Ask for a hint']").click()
    wait_for(browser.find_element(By.ID, "down").is_displayed, "the notice")
    assert "The plane is down" in text_of(browser, "#down")
    assert browser.find_element(By.NAME, "gpu").get_attribute("value") == "2"


def test_a_plane_that_has_restarted_says_since_when_it_listens_and_who_is_missing(lab, browser):
    plane = lab.plane(*HTTP, "--expect", "eu-1,us-1")
    lab.fleet(plane).register(summary("eu-1"))
    browser.get(url_of(plane))
    assert re.match(r"Listening since 20.* UTC, for [0-9]", text_of(browser, "#listening"))
    assert ("1 missing" in text_of(browser, "#counts"), text_of(browser, "#missing")[:14]) == (True, "Missing: us-1.")
    assert 'orbit_constellation_missing{constellation="us-1"} 1.0' in get(url_of(plane) + "/metrics").text
    assert "missing clusters: us-1" in lab.orbit("get", "consumption", "--fleet", plane.address).stderr
    lab.fleet(plane).register(summary("us-1"))
    wait_for(lambda: not text_of(browser, "#missing"), "it to report")
    browser.switch_to.active_element.send_keys(Keys.TAB)
    browser.switch_to.active_element.send_keys(Keys.ENTER)
    assert browser.switch_to.active_element.get_attribute("id") == "content"


def test_finding_a_job_shows_its_row_in_the_queue_with_all_of_it_on_the_screen(lab, browser):
    cluster = lab.constellation("c", *HTTP)
    client = lab.client(cluster)
    client.apply([job("filler", 8, 600, replicas=2), *(job(f"job-{n}", 8, 60, team="ml") for n in range(60))])
    client.wait([Ref(Kind.MISSION, "job-59", "ml")])
    (admitted,) = client.snapshot(Kind.MISSION, mission="job-47").missions
    browser.get(url_of(cluster))
    for typed in (str(admitted.job_id), "job-47"):
        type_into(browser, "find", f"{typed}\n")
        assert "job-47" in column(browser, "queue")
    assert (column(browser, "queue"), f"job {admitted.job_id}" in text_of(browser, "#queue th[scope=row]")) == (
        ["job-47"],
        True,
    )
    assert (text_of(browser, "#queue .estimate").strip()[:3], "cpu" in text_of(browser, "#queue .long")) == (
        "in ",
        True,
    )
    assert all(is_on_screen(browser, f"#queue tbody {each}") for each in ("th", ".estimate", ".long"))
    browser.execute_script("document.querySelector('#missions-box').scrollLeft = 999")
    assert is_on_screen(browser, "#missions tbody th")
    type_into(browser, "team", "mll\n")
    assert ("mll is unknown" in text_of(browser, "#unknown-team"), "Nothing waits" in text_of(browser, "main")) == (
        True,
        False,
    )


def test_a_page_links_to_the_preemptor_shows_downtimes_and_its_commands_work(lab, browser):
    cluster = lab.constellation("c", *HTTP, nodes=1)
    client = lab.client(cluster)
    for each in (job("low", 8, team="ml"), job("urgent, now", 8, priority=9), job("it's held", team="ml", held=True)):
        client.apply([each])
        client.wait([Ref.to(each)])
    lab.orbit("downtime", "add", "power", "--start", "+2d", "--duration", "2h", "--constellation", cluster.address)
    browser.get(url_of(cluster))
    assert re.search(r"power.*in (1d|2d|47h|48h).*2h\s+all", text_of(browser, "#downtimes"), re.S)
    assert "preempted by default/urgent, now, which has a higher priority" in text_of(browser, "#queue")
    (command,) = set(re.findall("`orbit (.*?)`", text_of(browser, "#missions")))
    assert "released" in lab.orbit(*shlex.split(command), ORBIT_CONSTELLATION=cluster.address).stdout
    browser.find_element(By.CSS_SELECTOR, "#queue .long a").send_keys(Keys.ENTER)
    wait_for(lambda: browser.title == "Mission default/urgent, now", "the preemptor's page")
    assert "Job id" in text_of(browser, "#facts")


def test_a_replays_report_names_its_inputs_and_omissions_and_states_its_result(lab, write, browser):
    nodes = write("nodes.csv", "name,cpu_milli,memory_mib\nn,4000,4096\n")
    jobs = ((1, 0, 100, 4, 100), (2, 0, 100, 4, 100), (3, 0, -1, -1, 100), (4, 0, 10, 9, 10))
    log = write(
        "year.swf",
        "".join(
            f"{n} {at} 0 {run} {cpus} -1 -1 {cpus} {limit} -1 1 1 1 -1 -1 -1 -1 -1\n"
            for n, at, run, cpus, limit in jobs
        ),
    )
    lab.orbit(
        "simulate", "--timed", "--nodes", nodes, "--workload", log, "--html", report := log.with_name("report.html")
    )
    browser.get(report.as_uri())
    assert text_of(browser, "#verdict") == "Under fair, jobs waited 50s on average, and 1 never started."
    assert all(
        each in text_of(browser, "#inputs") for each in ("year.swf", "nodes.csv", "left out: 1", "Never started")
    )
    assert all(each in text_of(browser, "#terms") for each in ("Slowdown", "p95", "Cut short"))
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
