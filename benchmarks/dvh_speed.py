"""Time all DVHs of a patient against dicompyler-core, which needs an environment of its own.

python -m venv peer && peer/bin/pip install dicompyler-core "pydicom<3"
python benchmarks/dvh_speed.py peer/bin/python FOLDER...     (each with one RS*.dcm and one RD*.dcm)
"""

import subprocess
import sys
from pathlib import Path
from time import perf_counter

import foredose

PEER = """
import sys, time, pydicom
from dicompylercore import dvhcalc
start = time.perf_counter()
structures, dose = (pydicom.dcmread(path, force=True) for path in sys.argv[1:])
for roi in structures.StructureSetROISequence:
    dvhcalc.get_dvh(structures, dose, int(roi.ROINumber)).mean
print(time.perf_counter() - start)
"""


def best_of_three(job):
    """The shortest time, and that run's result."""
    runs = []
    for _ in range(3):
        start = perf_counter()
        result = job()
        runs.append((perf_counter() - start, result))
    return min(runs, key=lambda run: run[0])


def run(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def compare(peer_python, folder):
    files = [next(folder.glob(pattern)) for pattern in ("RS*.dcm", "RD*.dcm")]
    peer_command_s, peer_s = best_of_three(lambda: float(run(peer_python, "-c", PEER, *files)))
    ours_s, _ = best_of_three(lambda: foredose.dvh(folder))
    command_s, _ = best_of_three(lambda: run(sys.executable, "-m", "foredose", "dvh", folder))
    for way, theirs, ours in (("in a running program", peer_s, ours_s), ("as a command", peer_command_s, command_s)):
        print(f"{folder.name}, {way}: {theirs:.2f} s against {ours:.3f} s, {theirs / ours:.1f} times faster")


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        compare(sys.argv[1], Path(argument))
