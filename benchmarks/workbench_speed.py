"""Time the workbench in Chromium: opening a patient, and slider to redrawn curves, also while training runs.

python benchmarks/workbench_speed.py LIBRARY MODEL FOLDER CASE
"""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from time import perf_counter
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
# Copies of the cases' rows, which is all that the list reads.
COPY = """INSERT INTO cases
SELECT NULL, label || ?1, source, source_key || ?1, digest || ?1, patient_hash, summary FROM cases"""


def load_s(page, address):
    start = perf_counter()
    page.goto(address)
    return perf_counter() - start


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
        print(f"Opening a patient: {load_s(page, patient):.2f} s at first, then {load_s(page, patient):.2f} s")
        structures = page.locator("[data-structure]").count()
        print(f"Slider, {structures} structures: {np.percentile(page.evaluate(DRAG), 95):.0f} ms, 95th percentile")
        page.request.post(f"{home}model/train", data={"method": ["blend"]})
        page.wait_for_timeout(8000)
        print(
            f"While training: {np.percentile(page.evaluate(DRAG), 95):.0f} ms; {page.request.get(f'{home}job').text()}"
        )
        page.request.post(f"{home}job/cancel")
        with closing(sqlite3.connect(library)) as database, database:
            while (count := database.execute("SELECT count(*) FROM cases").fetchone()[0]) < 3000:
                database.execute(COPY, [f"-{count}"])
        print(f"The library page with {count} cases: {load_s(page, f'{home}library'):.2f} s")
    finally:
        server.terminate()
