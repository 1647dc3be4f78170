"""Damaged files, and files past the stated limits. With --thorough, 6,000 mutations."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
from exports import box, patient
from pydicom.uid import DeflatedExplicitVRLittleEndian

import foredose
from foredose import CaseError, ForedoseError, Grid
from foredose.core.contours import Contours
from foredose.dosimetry.scanlines import contour_runs
from foredose.formats.dicom import files, structures
from foredose.models import storage


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_mutated_files_give_a_finite_result_or_a_message(small, tmp_path, thorough):
    foredose.train(small.library, tmp_path / "m", method="ridge", report=False)
    command = [sys.executable, Path(__file__).with_name("mutations.py"), tmp_path / "m", tmp_path]
    single = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([*command, "6000" if thorough else "150"], capture_output=True, text=True, env=single)
    print(done.stdout)
    assert (done.returncode, done.stdout.count("refused")) == (0, 6), done.stderr


@pytest.mark.parametrize(
    ("limit", "words"), [("MAX_ROIS", "limit of 1 ROIs"), ("MAX_CONTOUR_POINTS", "limit of 1 points")]
)
def test_too_many_rois_or_points(tmp_path, monkeypatch, limit, words):
    monkeypatch.setattr(structures, limit, 1)
    with pytest.raises(ForedoseError, match=words):
        foredose.dvh(patient(tmp_path, {"PTV70": box(), "Larynx": box()}))


def test_a_deflated_file_is_read_but_counts_as_unpacked(tmp_path, monkeypatch):
    (dose,) = patient(tmp_path / "a", {"PTV70": box()}).glob("RTDOSE*")
    dataset = pydicom.dcmread(dose)
    dataset.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    dataset.save_as(dose)
    assert foredose.dvh(dose.parent)[0].structures["PTV70"].metrics["Mean[Gy]"] == pytest.approx(70, abs=0.01)
    monkeypatch.setattr(files, "MAX_FILE_BYTES", len(dataset.PixelData) - 1)
    assert dose.stat().st_size < files.MAX_FILE_BYTES
    with pytest.raises(CaseError, match="more than the limit"):
        files.read_header(dose.rename(tmp_path / "moved.dcm"))


def test_huge_grids_and_tangled_contours():
    with pytest.raises(CaseError, match="300,000,000 voxels"):
        Grid((0, 0, 0), (1, 1, 1), (700, 700, 700))
    zigzag_mm = np.column_stack([np.arange(1_000_000) % 2 * 2900.0, np.linspace(0, 100, 1_000_000)])
    with pytest.raises(CaseError, match="too tangled"):
        contour_runs(Contours.from_loops(np.array([[0, -1, 1]]), [[zigzag_mm]]), 0.1)


def test_a_model_that_unpacks_too_large_or_was_edited(small, tmp_path, monkeypatch):
    with zipfile.ZipFile(small.model) as source, zipfile.ZipFile(tmp_path / "m", "w") as edited:
        for name in source.namelist():
            edited.writestr(name, source.read(name).replace(b'"reference_cases":35', b'"reference_cases":36'))
    with pytest.raises(ForedoseError, match="damaged"):
        foredose.load_model(tmp_path / "m")
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ForedoseError, match="unpacks to more than"):
        foredose.load_model(small.model)
