"""Dose-influence matrices kept on disk, a file for each beam. The least recently used go first."""

import os
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from foredose.core.batch import Progress
from foredose.core.files import replacing
from foredose.planning.engine import calculate_beam, engine_name
from foredose.planning.matrix import Beam, Matrix
from foredose.planning.setup import Setup


def influence_matrix(setup: Setup, cache_gb: float, progress: Progress) -> Matrix:
    folder = Path(os.environ.get("FOREDOSE_CACHE") or user_cache_path("foredose"))
    stem, beams = f"beam-{engine_name().replace(' ', '-')}-{setup.key}", []
    for number, angle_deg in enumerate(setup.gantry_angles_deg):
        progress("Calculating beams", number, len(setup.gantry_angles_deg))
        path = folder / f"{stem}-{number}.npz"
        try:
            with np.load(path) as stored:
                beams.append(Beam(**stored))
            path.touch()
        except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile):
            beams.append(calculate_beam(setup, angle_deg))
            # A cache that cannot be written only costs time.
            with suppress(OSError):
                _store(beams[-1], path, cache_gb * 1e9)
    progress("Calculating beams", len(beams), len(beams))
    return Matrix(beams, int(setup.body.sum()))


def _store(beam: Beam, path: Path, cap_bytes: float) -> None:
    room = cap_bytes - sum(array.nbytes + 300 for array in vars(beam).values())
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    left = room if room >= 0 else cap_bytes
    for other in sorted(path.parent.glob("beam-*.npz"), key=lambda other: -other.stat().st_mtime):
        left -= other.stat().st_size
        if left < 0:
            other.unlink()
    if room >= 0:
        with replacing(path) as file:
            np.savez(file, **vars(beam))
