"""Short ways to read what --http serves, with and without a browser."""

import os
import socket
from contextlib import contextmanager

import requests
from selenium import webdriver

from orbit_api import Health, Shape, Summary
from tests.harness.making import amounts

HTTP = ("--http", "127.0.0.1:0")
HOSTILE = '<img src=x onerror="document.title=1">'


def url_of(server):
    server.await_event("listening")
    return server.await_event("serving http")["url"]


def get(url, **settings):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(url, timeout=30, **settings)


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


def text_of(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


@contextmanager
def browsing(chromium, chromedriver, profile):
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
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
    options.add_argument(f"--user-data-dir={profile}")
    with webdriver.Chrome(options, webdriver.ChromeService(chromedriver)) as driver:
        yield driver


def set_width(browser, width, height=800):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]
