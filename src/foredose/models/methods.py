"""The methods' names, and the settings of a training run. Light enough for the command line to import."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from foredose.core.errors import ForedoseError

if TYPE_CHECKING:
    from foredose.models.model import Model

MAIN_METHODS = ("blend", "ensemble", "localized")
LEAST_PATIENTS = 10


@dataclass(frozen=True)
class Settings:
    method: str = "blend"
    """One of `MAIN_METHODS`, or one of the ensemble's learners alone."""
    seed: int = 0
    filter: bool | None = None
    """Whether to drop outlying plans. By default `blend` and `ensemble` do."""
    keep: Collection[int] = ()
    """The numbers of cases that the filter must not drop."""
    weights_from: "Model | None" = None
    reference_cases: int = 35

    def __post_init__(self) -> None:
        from foredose.regression.learners import LEARNERS

        if self.method not in (*MAIN_METHODS, *LEARNERS):
            raise ForedoseError(
                f"There is no method {self.method!r}. Use one of {', '.join((*MAIN_METHODS, *LEARNERS))}."
            )
        if self.weights_from is not None and not self.method == self.weights_from.method == "ensemble":
            raise ForedoseError(
                "Stacking weights pass only from one `ensemble` model to another. Use --method ensemble for both."
            )
        if self.seed < 0 or self.reference_cases < LEAST_PATIENTS:
            raise ForedoseError(
                f"The seed must not be negative, and the reference set needs {LEAST_PATIENTS} cases or more."
            )

    @property
    def filters(self) -> bool:
        return self.method in ("blend", "ensemble") if self.filter is None else self.filter
