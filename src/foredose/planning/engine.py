"""The one place that knows pyRadPlan: its photon pencil beam fills the dose-influence matrix."""

import logging
import warnings
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from foredose.core.errors import missing_extra
from foredose.planning.matrix import Beam
from foredose.planning.setup import Setup


def engine_name() -> str:
    if find_spec("pyRadPlan") is None:
        raise missing_extra("Planning", "plan")
    return f"pyRadPlan {version('pyRadPlan')}"


def engine_patient(setup: Setup, **structures: Any) -> tuple[Any, Any]:
    """pyRadPlan's CT and structure set. Further structures are masks, by name."""
    import SimpleITK as sitk
    from pyRadPlan.cst import StructureSet, create_voi
    from pyRadPlan.ct import CT

    def image(values: Any) -> Any:
        result = sitk.GetImageFromArray(values)
        result.SetOrigin(setup.grid.origin_mm[::-1])
        result.SetSpacing(setup.grid.spacing_mm[::-1])
        return result

    ct = CT(cube_hu=image(setup.hu))
    kinds = {"target": "TARGET", "body": "EXTERNAL"}
    vois = [
        create_voi(name=name, voi_type=kinds.get(name, "OAR"), ct_image=ct, mask=image(mask.astype(np.uint8)))
        for name, mask in ({"target": setup.target, "body": setup.body} | structures).items()
    ]
    return ct, StructureSet(vois=vois, ct_image=ct)


def engine_dose(setup: Setup, ct: Any, structures: Any, angles_deg: list[float]) -> tuple[Any, Any, Any]:
    """pyRadPlan's plan, beam geometry and matrix."""
    from pyRadPlan import PhotonPlan, calc_dose_influence, generate_stf

    plan = PhotonPlan(machine="Generic", num_of_fractions=1)
    plan.prop_stf = {
        "gantry_angles": angles_deg,
        "couch_angles": [0.0] * len(angles_deg),
        "bixel_width": setup.beamlet_mm,
    }
    plan.prop_dose_calc = {"dose_grid": ct.grid}
    geometry = generate_stf(ct, structures, plan)
    return plan, geometry, calc_dose_influence(ct, structures, geometry, plan)


def calculate_beam(setup: Setup, angle_deg: float) -> Beam:
    """One beam at a time, so that the engine's own copy, which is far larger than ours, stays small."""
    from pyRadPlan.core import ProgressReporter

    ProgressReporter.console_progress = False
    logging.getLogger("pyRadPlan").setLevel(logging.ERROR)
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore")
        _, geometry, influence = engine_dose(setup, *engine_patient(setup), [angle_deg])
    in_view_mm = np.array([ray.ray_pos_bev for ray in geometry.beams[0].rays])[:, [2, 0]]
    positions = (in_view_mm / setup.beamlet_mm).round().astype(np.int64)
    return Beam.from_sparse(influence.physical_dose.flat[0].tocsc(), setup.voxel_numbers.ravel(), positions)
