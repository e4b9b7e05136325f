"""A busy fleet for the pages' tests. `python -m tests.harness.busy_fleet` takes the README's screenshots of it."""

import random
import shutil
import tempfile
import time
from pathlib import Path

from orbit_api import Consumption, Health, Kind, Labels, Proposal, Ref, Shape, Summary, Taint, TeamAmount
from orbit_api.primitives.version import VERSION
from tests.harness.lab import ROOT, Lab
from tests.harness.making import amounts, job, node, share
from tests.harness.web import HTTP, browsing, set_width, summary, url_of


def full_cluster(lab, *flags):
    """Eight GPU nodes, three teams, and a queue behind a gang that has a reservation."""
    server = lab.constellation("gpu-lab", *HTTP, "--label", "region=eu", *flags, nodes=0)
    client, taints = lab.client(server), (Taint("dedicated", "inference"),)
    client.apply(node(f"gpu-{n}", 64, "512Gi", 8, gpu_model="A100", taints=taints * (n == 7)) for n in range(8))
    client.apply([share("vision", 2, guaranteed={"gpu": 16}), share("speech"), share("nlp", most={"gpu": 32})])
    for name, team, user, gpus, replicas, hours in (
        ("segment", "vision", "ana", 8, 2, 5),
        ("pretrain", "nlp", "bo", 8, 3, 2),
        ("transcribe", "speech", "cy", 1, 11, 1),
        ("diffusion", "vision", "ana", 8, 4, 8),
        ("finetune", "nlp", "dee", 4, 2, 6),
        ("sweep", "speech", "cy", 2, 6, 4),
    ):
        sizes = {"cpu": 6 * gpus, "memory": f"{40 * gpus}Gi", "gpu": gpus, "replicas": replicas}
        client.apply([Proposal(job(name, limit_s=3600 * hours, team=team, gang=gpus == 8, **sizes), user=user)])
        client.wait([Ref(Kind.MISSION, name, team)])
    return server


def report_others(fleet):
    rng = random.Random(1)
    for name in ("eu-1", "eu-2", "us-east", "us-west"):
        used, is_out = rng.uniform(0.3, 0.95), name == "us-west"
        fleet.register(
            Summary(
                name=name,
                capacity=amounts(cpu=4096, memory="16Ti", gpu=256),
                used=amounts(cpu=int(4096 * used), memory=f"{int(14000 * used)}Gi", gpu=int(256 * used)),
                health=Health.DEGRADED if is_out else Health.HEALTHY,
                health_reason="maintenance: new switches" * is_out,
                labels=Labels(region=name[:2]),
                node_count=64,
                pending=amounts(pods=rng.randrange(40)),
                free_shapes=(
                    Shape(count=3, free=amounts(cpu=rng.randint(8, 60), memory="96Gi", gpu=rng.randint(1, 8))),
                ),
                version=VERSION,
            )
        )


def take_screenshots(lab, browser, folder):
    (budgets := lab.directory / "budgets.yaml").write_text(
        "teams: {vision: {gpu: 64}, nlp: {gpu: 128}, speech: {gpu: 64}}"
    )
    plane = lab.plane(*HTTP, "--stale-after", "4s", "--budgets", budgets)
    cluster, fleet = full_cluster(lab, "--fleet", plane.address), lab.fleet(plane)
    fleet.register(summary("edge-3", used=17, labels=Labels(region="ap"), node_count=3))
    fleet.record_consumption(
        Consumption(constellation="edge-3", teams=(TeamAmount(team="speech", amount=amounts(cpu=17)),))
    )
    time.sleep(5)
    pages = {
        "plane": url_of(plane) + "/?gpu=4&team=nlp",
        "details": url_of(plane) + "/constellation?name=gpu-lab",
        "constellation": url_of(cluster),
        "mission": url_of(cluster) + "/mission?team=speech&name=sweep",
    }
    for name, url in pages.items():
        for suffix, width in (("", 1280), ("-phone", 390)):
            report_others(fleet)
            fleet.record_consumption(
                Consumption(constellation="eu-1", teams=(TeamAmount(team="vision", amount=amounts(gpu=24)),))
            )
            set_width(browser, width, 1060)
            browser.get(url)
            browser.save_screenshot(folder / f"{name}{suffix}.png")


if __name__ == "__main__":
    with browsing(
        shutil.which("chromium"), shutil.which("chromedriver"), (scratch := Path(tempfile.mkdtemp())) / "profile"
    ) as driver:
        started = Lab(scratch)
        try:
            take_screenshots(started, driver, scratch)
        finally:
            started.close()
    for shot in ("plane.png", "constellation.png"):
        shutil.copy(scratch / shot, ROOT / "docs/images")
    print(f"The rest are in {scratch}")
