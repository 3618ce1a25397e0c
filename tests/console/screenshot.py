"""python -m tests.console.screenshot: plays the demo, and photographs a cancelled call that landed all the same."""

import json
import subprocess
from pathlib import Path

import httpx

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import COUNTERFOIL
from tests.console.browsing import WIDE, chromium

PICTURE = Path(__file__).parents[2] / "docs" / "three-layers.png"


def photograph(demo):
    admin = Actor(httpx.Client(base_url=demo["url"], trust_env=False), "admin", demo["tokens"]["admin"])
    [write] = [each for each in admin.get("/v1/actions", key="write")["items"] if each["cancel"]]
    admin.evidence(write["id"])
    with chromium() as browser:
        page = browser.new_page(base_url=demo["url"], viewport=WIDE, device_scale_factor=1.5)
        page.goto(demo["links"]["admin"])
        page.wait_for_url("**/queue")
        page.goto(f"/console/actions/{write['id']}")
        layers = page.locator("#layers").bounding_box()
        page.screenshot(path=PICTURE, clip=WIDE | {"x": 0, "y": 0, "height": layers["y"] + layers["height"] + 24})


if __name__ == "__main__":
    with subprocess.Popen([*COUNTERFOIL, "demo", "--keep", "--json"], stdout=subprocess.PIPE) as child:
        try:
            photograph(json.loads(child.stdout.readline()))
        finally:
            child.terminate()
