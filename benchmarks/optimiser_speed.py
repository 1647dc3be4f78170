"""Time the fluence optimiser against pyRadPlan's default, on one matrix and an objective that both can express.

    python benchmarks/optimiser_speed.py OPENKBP_PATIENT [PLANS_FOR_PYRADPLAN]

The 14 plans ask for each dose level's prescription and differ in how hard they push each organ. pyRadPlan solves the
first few, one by one, and both optimisers' fluences are judged by the same plain numpy on pyRadPlan's own matrix.
"""

import sys
from time import perf_counter

import numpy as np
from pyRadPlan import fluence_optimization
from pyRadPlan.core import ProgressReporter
from pyRadPlan.optimization.objectives import SquaredDeviation, SquaredOverdosing
from threadpoolctl import threadpool_limits

import foredose
from foredose.planning.engine import engine_dose, engine_patient
from foredose.planning.matrix import Beam, Matrix
from foredose.planning.optimiser import Optimiser, Penalties
from foredose.planning.setup import make_setup

PLANS, ROUNDS, STEPS = 14, 12, 25
ProgressReporter.console_progress = False
threadpool_limits(1)

(case,) = foredose.read_cases(sys.argv[1], with_ct=True)
setup = make_setup(case, beamlet_mm=5, grid_mm=None)
masks = {name: s.region.on(setup.grid) & setup.body for name, s in case.structures.items()}
masks["normal"] = setup.body & ~setup.target
random = np.random.default_rng(0)
# For each structure: its dose in each plan, and its weight.
goals = {name: (random.uniform(15, 35, PLANS), 0.1) for name in case.organs} | {"normal": (np.full(PLANS, 40.0), 0.2)}
goals |= {name: (np.full(PLANS, gy), 1.0) for name, gy in case.prescriptions_gy.items()}

ct, structures = engine_patient(setup, **masks)
plan, geometry, influence = engine_dose(setup, ct, structures, list(setup.gantry_angles_deg))
full = influence.physical_dose.flat[0]


def value(fluence, number):
    dose_gy, total = (full @ fluence.astype(np.float32)).reshape(setup.grid.shape), 0.0
    for name, (doses_gy, weight) in goals.items():
        beyond_gy = dose_gy[masks[name]] - doses_gy[number]
        total += weight * np.mean((beyond_gy if name in case.prescriptions_gy else beyond_gy.clip(0)) ** 2)
    return total


def ours():
    positions = np.column_stack([2 * np.arange(full.shape[1])] * 2)
    matrix = Matrix([Beam.from_sparse(full, setup.voxel_numbers.ravel(), positions)], int(setup.body.sum()))
    terms = []
    for name, (doses_gy, weight) in goals.items():
        voxels = setup.voxel_numbers[masks[name]]
        for sign in (1, -1) if name in case.prescriptions_gy else (1,):
            ones = np.ones((len(voxels), PLANS), np.float32)
            terms.append((voxels, ones * doses_gy.astype(np.float32), ones * sign * weight / len(voxels)))
    penalties = Penalties(*(np.concatenate(column) for column in zip(*terms, strict=True)))
    flat = 55 / matrix.dose(np.ones((full.shape[1], 1)))[setup.voxel_numbers[setup.target]].mean()
    optimiser = Optimiser(matrix, np.arange(matrix.voxel_count), np.full((full.shape[1], PLANS), flat), smoothing=0)
    for _ in range(ROUNDS):
        optimiser.improve(penalties, STEPS)
    return optimiser.fluence


ours()  # Compiles the kernels if they are not cached.
start = perf_counter()
fluences = ours()
ours_s = (perf_counter() - start) / PLANS
for number in range(int(sys.argv[2]) if sys.argv[2:] else PLANS):
    for voi in structures.vois:
        if voi.name in goals:
            dose_gy, weight = goals[voi.name][0][number], goals[voi.name][1]
            is_target = voi.name in case.prescriptions_gy
            voi.objectives = [
                SquaredDeviation(d_ref=dose_gy, priority=weight)
                if is_target
                else SquaredOverdosing(d_max=dose_gy, priority=weight)
            ]
    plan.prop_opt = {"apply_overlap": False, "display": False}
    start = perf_counter()
    theirs = fluence_optimization(ct, structures, geometry, influence, plan)
    theirs_s, ratio = perf_counter() - start, value(fluences[:, number], number) / value(theirs, number)
    print(
        f"Plan {number + 1}: {theirs_s:.1f} s against {ours_s:.2f} s a plan, {theirs_s / ours_s:.0f} times faster; ",
        end="",
    )
    print(f"our objective is {ratio:.4f} of theirs", flush=True)
