import csv
import re

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import foredose
from foredose import Dvh, ForedoseError, Grid, Image, Region
from foredose.core.contours import Contours
from foredose.core.curves import VOLUME_SHARES, VOLUMES_PCT, as_dvh, from_samples
from foredose.core.metrics import Goal, Metric
from foredose.dosimetry.histogram import measure_dvh, measure_volume_cc
from foredose.dosimetry.outlines import trace
from foredose.dosimetry.scanlines import fill

RAMP = Dvh(np.array([10.0, 50.0]), np.array([100.0, 0.0]), 200.0)
DOSES = arrays(float, st.integers(1, 60), elements=st.floats(0, 80))


@pytest.mark.parametrize(
    ("metric", "expected"),
    {
        "Mean[Gy]": 30, "dmean": 30, "Mean[cGy]": 3000, "Mean[%]": 60, "Max[Gy]": 50, "Min[Gy]": 10, "Median": 30,
        "D95%[Gy]": 12, "D 0,5 cc": 49.9, "D1000cc[Gy]": 10, "DC25%[Gy]": 20, "DC50cc[Gy]": 20, "V20Gy[%]": 75,
        "V2000cGy[cc]": 150, "V80%[%]": 25, "CV20Gy[cc]": 50, "V60Gy[%]": 0, "V5Gy[%]": 100, "Volume[cc]": 200,
        "gEUD(a=1)[Gy]": 30, "gEUD2": np.sqrt((50**3 - 10**3) / 120),
    }.items(),
)  # fmt: skip
def test_metrics_of_a_uniform_ramp(metric, expected):
    assert Metric.parse(metric).read(RAMP, 50) == pytest.approx(expected)


@pytest.mark.parametrize(
    "text", ["", "D95", "V20", "D101%[Gy]", "Mean[cc]", "D5Gy", "gEUD", "gEUD0", "Mean5", "V2,000cGy"]
)
def test_ambiguous_or_wrong_metrics_are_refused(text):
    with pytest.raises(ForedoseError, match=r"not a DVH metric|thousands"):
        Metric.parse(text)


@given(st.text("DVCGgEUyMeanc%[]()=<>.,-0123456789 ", max_size=16))
def test_parsers_give_a_clear_error_or_something_that_reads_back(text):
    for kind in (Metric, Goal):
        try:
            parsed = kind.parse(text)
        except ForedoseError:
            continue
        assert kind.parse(str(parsed)) == parsed


@given(DOSES, st.floats(0, 100))
def test_voxel_dvh_agrees_with_numpy(doses_gy, volume_pct):
    assert Dvh.from_doses(doses_gy, 1).dose_at(volume_pct) == pytest.approx(
        np.percentile(doses_gy, 100 - volume_pct), abs=1e-6
    )


@given(DOSES, st.floats(0.1, 80))
def test_a_batch_of_curves_reads_like_each_alone(doses_gy, dose_gy):
    curve = from_samples(doses_gy, np.ones(len(doses_gy)))
    assert as_dvh(curve).mean_gy == pytest.approx(curve @ VOLUME_SHARES)
    for metric in map(Metric.parse, (f"V{dose_gy:.2f}Gy", "D0.1cc", "gEUD-8", "Mean")):
        together = metric.read(as_dvh(np.array([curve, 2 * curve])))
        assert together == pytest.approx([metric.read(as_dvh(curve)), metric.read(as_dvh(2 * curve))])


@pytest.mark.parametrize("a", [-10, 1, 4, 40])
def test_geud_agrees_with_its_definition(a):
    doses_gy = np.random.default_rng(0).uniform(20, 70, 20000)
    assert Dvh.from_doses(doses_gy, 1).geud_gy(a) == pytest.approx(np.mean(doses_gy**a) ** (1 / a), rel=1e-3)


@given(arrays(bool, (3, 6, 7)).filter(np.any), st.floats(0.5, 5))
def test_tracing_a_mask_and_filling_it_gives_it_back(mask, step_mm):
    region = Region(Grid((3, -7, 11), (2.5, step_mm, 1.3), mask.shape), mask)
    assert np.array_equal(fill(trace(region), region.grid).on(region.grid), mask)


@given(arrays(float, 12, elements=st.floats(5, 40)))
def test_a_polygon_has_its_shoelace_volume(radii_mm):
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    y, x = radii_mm * np.sin(angles), radii_mm * np.cos(angles)
    contours = Contours.from_loops(np.array([[0, -1, 1]]), [[np.column_stack([y, x])]])
    assert measure_volume_cc(contours) == pytest.approx(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 1000, rel=0.01)


def test_engine_agrees_with_random_sampling_of_an_uneven_dose():
    random = np.random.default_rng(1)
    dose = Image(Grid((-20, -20, -20), (4, 5, 3), (11, 9, 15)), random.uniform(0, 70, (11, 9, 15)).astype(np.float32))
    loop = np.array([[-9.3, -11.1], [-9.3, 8.2], [12.4, 8.2], [12.4, -11.1]])
    dvh = measure_dvh(Contours.from_loops(np.array([[0, -3, 3], [6, 3, 9]]), [[loop], [loop]]), dose)
    sampled_gy = dose.at(random.uniform((-3, -9.3, -11.1), (9, 12.4, 8.2), (400_000, 3)))
    assert dvh.dose_at(VOLUMES_PCT[3:-6]) == pytest.approx(np.percentile(sampled_gy, 100 - VOLUMES_PCT[3:-6]), abs=0.25)


def test_nelms_benchmark(shared):
    folder, errors = shared / "dicom" / "nelms2015", {}
    metrics = {"Dmean": "Mean[cGy]", "D0.03cc": "D0.03cc[cGy]"} | {f"D{v}": f"D{v}%[cGy]" for v in (99, 95, 5, 1)}
    for row in csv.DictReader((folder / "truth_metrics.csv").read_text().splitlines()):
        name, grid_mm, gradient = row["Structure name"], row["Dose Voxel (mm)"], row["Gradient direction"]
        if row["CT slice spacing (mm)"] == f"{grid_mm}mm":
            dose = f"Linear_{'AntPost' if 'AP' in gradient else 'SupInf'}_{grid_mm}mm_Aligned.dcm"
            (plan,) = foredose.dvh([folder / "structures" / f"{name}.dcm", folder / "doses" / dose], metrics.values())
            *_, roi = plan.structures.values()
            errors[name] = roi.volume_cc / float(row["Total Volume (cc)"]) - 1
            errors |= {(name, gradient, key): roi.metrics[m] / float(row[key]) - 1 for key, m in metrics.items()}
    assert len(errors) == 195
    assert sum(abs(error) > 0.03 for error in errors.values()) <= 7


@pytest.mark.parametrize("name", ["eclipse-hn-phantom", "eclipse-prostate-phantom"])
def test_mean_doses_agree_with_eclipses_tables(shared, name):
    (plan,) = foredose.dvh(shared / "dicom" / name)
    ours = {re.sub(r"\W", "", roi).lower(): s.metrics["Mean[Gy]"] for roi, s in plan.structures.items()}
    header, *rows = csv.reader(next((shared / "dicom" / name).glob("*.csv")).read_text().splitlines())
    for column in range(0, len(header) - 1, 2):
        dose_gy, volume_pct = np.array(
            [row[column : column + 2] for row in rows if row[column:] and row[column]], float
        ).T
        roi = header[column].split("_")[0].lower()
        # Eclipse has no end caps, and a third of this 0.15 cc isodose volume is end cap.
        allowed_gy = 0.55 if roi == "dose5200cgy" else 0.25
        assert ours[roi] == pytest.approx(np.trapezoid(volume_pct, dose_gy) / 100, abs=allowed_gy)


def test_mean_doses_agree_with_the_dvhs_inside_an_eclipse_dose(shared):
    folder = shared / "dicom" / "eclipse-breast"
    (plan,) = foredose.dvh(folder)
    names = {roi.ROINumber: roi.ROIName for roi in pydicom.dcmread(folder / "RS.dcm").StructureSetROISequence}
    for vendor in pydicom.dcmread(folder / "RD.dcm").DVHSequence:
        widths_gy, volumes_cc = np.reshape(vendor.DVHData, (-1, 2)).astype(float).T
        ours = plan.structures[names[vendor.DVHReferencedROISequence[0].ReferencedROINumber]]
        assert ours.metrics["Mean[Gy]"] == pytest.approx(
            np.trapezoid(volumes_cc, dx=widths_gy[0]) / volumes_cc[0], abs=0.25
        )
    assert plan.structures["Areola"].metrics["Mean[Gy]"] is None
