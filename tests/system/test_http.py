import os
import subprocess

import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families
from selenium import webdriver
from selenium.webdriver.common.by import By

from orbit_api import Consumption, Health, Labels, Shape, Summary, TeamAmount
from orbit_cli.demo.processes import wait_for
from tests.conftest import program
from tests.making import amounts, mission, question

HTTP = ("--http", "127.0.0.1:0")
HOSTILE = '<img src=x onerror="document.title=1">'


def url_of(server):
    server.await_event("listening")
    return server.await_event("serving http")["url"]


def get(url, **settings):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=30, **settings)


def metrics(server):
    text = get(url_of(server) + "/metrics").text
    subprocess.run([program("promtool"), "check", "metrics"], input=text, text=True, check=True)
    return {
        (s.name, *s.labels.values()): s.value for family in text_string_to_metric_families(text) for s in family.samples
    }


def summary(name, used=4, **fields):
    shapes = (Shape(count=1, free=amounts(cpu=2, memory="4Gi")), Shape(count=2, free=amounts(cpu=6, memory="8Gi")))
    return Summary(
        **{
            "name": name,
            "health": Health.HEALTHY,
            "capacity": amounts(cpu=20),
            "used": amounts(cpu=used),
            "free_shapes": shapes,
        }
        | fields
    )


@pytest.fixture
def browser(tmp_path, monkeypatch):
    monkeypatch.setenv("SE_OFFLINE", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    quiet = (
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "no-proxy-server",
    )
    for flag in (
        "headless",
        "disable-gpu",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *quiet,
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    options.add_argument(f"--user-data-dir={tmp_path}/browser")
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        yield driver


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


@pytest.mark.slow
def test_both_servers_serve_metrics_and_health(lab, write):
    plane = lab.plane(*HTTP, "--budgets", write("b.yaml", "teams: {ml: {cpu: 1}}"))
    cluster = lab.constellation("c", *HTTP, "--fleet", plane.address)
    lab.client(cluster).apply([mission("a", 1.5, team="ml"), mission("b", 99, team="no-budget")])
    wait_for(lambda: metrics(plane).get(("orbit_constellation_used", "c", "cpu")) == 1.5, "a report")
    lab.fleet(plane).hint(question())
    of_plane, of_cluster = metrics(plane), metrics(cluster)
    assert (
        of_plane.items()
        >= {("orbit_team_over_budget", "ml"): 1, ("orbit_calls_total", "PlacementHint", "OK"): 1}.items()
    )
    assert (
        of_cluster.items()
        >= {("orbit_pending", "pods"): 1, ("orbit_leading", "c"): 1, ("orbit_plane_reached", plane.address): 1}.items()
    )
    assert "no-budget" not in str([of_plane, of_cluster])
    assert [get(url_of(each) + path).status_code for each in (plane, cluster) for path in ("/healthz", "/readyz")] == [
        200
    ] * 4


def test_plaintext_is_for_loopback_and_tls_asks_who_reads(lab, issue):
    assert (
        "is not loopback"
        in lab.orbit("fleet", "serve", "--listen", "127.0.0.1:0", "--http", "0.0.0.0:0", code=1).stderr
    )
    plain = url_of(lab.plane(*HTTP))
    assert [get(plain, headers={"Host": host}).status_code for host in ("localhost:1", "[::1]", "rebound.invalid")] == [
        200,
        200,
        403,
    ]

    url, trusted = url_of(lab.plane(*HTTP, "--certs", certs := issue("plane", "p"))), str(certs / "ca.crt")

    def status(path, holder=None):
        files = holder and tuple(str(issue(holder, "x") / name) for name in ("tls.crt", "tls.key"))
        return get(url + path, verify=trusted, cert=files).status_code

    assert [status("/healthz"), status("/"), status("/metrics", "node"), status("/", "reader")] == [200, 403, 403, 200]
    issue("plane", "p", host="renewed.invalid")
    with pytest.raises(requests.exceptions.SSLError, match="mismatch"):
        status("/healthz")


def test_the_page_in_a_browser(lab, write, browser):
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
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
    assert ({each.startswith(url) for each in loaded}, browser.title, browser.find_elements(By.TAG_NAME, "img")) == (
        {True},
        "Orbit fleet",
        [],
    )
    assert browser.get_log("browser") == []

    browser.get(f"{url}/?memory=4GB")
    assert "did you mean 4Gi?" in text_of(browser, "#answer")
    plane.kill()
    wait_for(browser.find_element(By.ID, "lost").is_displayed, "the notice")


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


def test_a_standby_is_healthy_and_not_ready(lab, start_etcd):
    flags = (*HTTP, *start_etcd(members=1).flag)
    lab.constellation("c", *flags).await_event("leading")
    standby = lab.constellation("c", *flags)
    assert [get(url_of(standby) + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert metrics(standby)["orbit_leading", "c"] == 0
