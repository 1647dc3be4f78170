"""Knowledge-based radiotherapy planning: achievable DVHs and their tradeoffs, from contours alone.

Research software, not a cleared medical device.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Imported on first use, so that `foredose --help` and light commands do not wait for numba or scikit-learn.
_HOMES = {
    "api.demonstration": ("demo",),
    "api.evaluating": ("evaluate", "score"),
    "api.importing": ("cases", "import_cases", "propose_names"),
    "api.measuring": ("dvh",),
    "api.planning": ("objectives", "plan"),
    "api.predicting": ("check", "predict"),
    "api.reading": ("read_cases",),
    "api.training": ("train",),
    "core.case": ("Case", "Image", "Structure"),
    "core.cluster": ("cluster",),
    "core.dvh": ("Dvh",),
    "core.errors": ("CaseError", "ForedoseError"),
    "core.grid": ("Grid", "Region"),
    "core.metrics": ("Metric",),
    "core.protocol": ("load_protocol",),
    "evaluation.delivered": ("read_delivered",),
    "formats.dicom.writing": ("write_dicom",),
    "library.store": ("Library",),
    "models.storage": ("load_model", "save_model"),
    "planning.planner": ("Planner",),
    "synthetic.cohort": ("phantom_case",),
    "tradeoffs.hyperplane": ("Hyperplane", "fit_hyperplane"),
    "tradeoffs.steering": ("steer",),
    "web.app": ("serve",),
}

if TYPE_CHECKING:
    from foredose.api.demonstration import demo as demo
    from foredose.api.evaluating import evaluate as evaluate
    from foredose.api.evaluating import score as score
    from foredose.api.importing import cases as cases
    from foredose.api.importing import import_cases as import_cases
    from foredose.api.importing import propose_names as propose_names
    from foredose.api.measuring import dvh as dvh
    from foredose.api.planning import objectives as objectives
    from foredose.api.planning import plan as plan
    from foredose.api.predicting import check as check
    from foredose.api.predicting import predict as predict
    from foredose.api.reading import read_cases as read_cases
    from foredose.api.training import train as train
    from foredose.core.case import Case as Case
    from foredose.core.case import Image as Image
    from foredose.core.case import Structure as Structure
    from foredose.core.cluster import cluster as cluster
    from foredose.core.dvh import Dvh as Dvh
    from foredose.core.errors import CaseError as CaseError
    from foredose.core.errors import ForedoseError as ForedoseError
    from foredose.core.grid import Grid as Grid
    from foredose.core.grid import Region as Region
    from foredose.core.metrics import Metric as Metric
    from foredose.core.protocol import load_protocol as load_protocol
    from foredose.evaluation.delivered import read_delivered as read_delivered
    from foredose.formats.dicom.writing import write_dicom as write_dicom
    from foredose.library.store import Library as Library
    from foredose.models.storage import load_model as load_model
    from foredose.models.storage import save_model as save_model
    from foredose.planning.planner import Planner as Planner
    from foredose.synthetic.cohort import phantom_case as phantom_case
    from foredose.tradeoffs.hyperplane import Hyperplane as Hyperplane
    from foredose.tradeoffs.hyperplane import fit_hyperplane as fit_hyperplane
    from foredose.tradeoffs.steering import steer as steer
    from foredose.web.app import serve as serve
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"foredose.{home}"), name)
        raise AttributeError(f"module 'foredose' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
