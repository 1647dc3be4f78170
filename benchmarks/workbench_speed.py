"""Time the workbench in Chromium: slider to redrawn curves, also while training runs.

python benchmarks/workbench_speed.py LIBRARY MODEL FOLDER CASE
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import sync_playwright

DRAG = """async () => {
  const slider = document.querySelector("#direction1"), curves = document.querySelector("#curves"), times = [];
  for (let step = 0; step < 150; step++) {
    const start = performance.now();
    const shown = new Promise((done) => curves.addEventListener("shown", done, {once: true}));
    slider.value = 2 * Math.sin(step);
    slider.dispatchEvent(new Event("input"));
    await shown;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""


with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    library, model = (shutil.copy(path, scratch) for path in sys.argv[1:3])
    folder = Path(sys.argv[3]).resolve()
    options = ["--library", library, "--model", model, "--folder", folder, "--no-browser"]
    server = subprocess.Popen([sys.executable, "-m", "foredose", "serve", *options], stdout=subprocess.PIPE, text=True)
    try:
        address = server.stdout.readline().split()[-1]
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        ).new_page()
        page.goto(address)
        home = address.split("?")[0]
        patient = f"{home}patient?{urlencode({'case': sys.argv[4], 'folder': folder})}"
        page.goto(patient)
        structures = page.locator("[data-structure]").count()
        print(f"Slider, {structures} structures: {np.percentile(page.evaluate(DRAG), 95):.0f} ms, 95th percentile")
        page.request.post(f"{home}model/train", data={"method": ["blend"]})
        page.wait_for_timeout(8000)
        print(
            f"While training: {np.percentile(page.evaluate(DRAG), 95):.0f} ms; {page.request.get(f'{home}job').text()}"
        )
        page.request.post(f"{home}job/cancel")
    finally:
        server.terminate()
