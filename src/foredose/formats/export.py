"""What a file format yields: ROIs under their own names, before any is matched to a protocol."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol

from foredose.core.case import Image
from foredose.core.contours import Contours
from foredose.core.errors import CaseError
from foredose.core.grid import Region

SYNTHETIC_MARK = "foredose synthetic phantom"


@dataclass(frozen=True, eq=False)
class Roi:
    name: str
    load: Callable[[], Contours | Region | None]
    is_external: bool = False
    is_organ: bool = False
    """Whether the file itself says so."""

    @cached_property
    def shape(self) -> Contours | Region | None:
        """None if it is empty. Read on first use, so a faulty ROI that is not needed stops nothing."""
        return self.load()


@dataclass(frozen=True)
class Export:
    rois: list[Roi]
    patient_key: str = field(repr=False)
    planned_gy: dict[str, float] = field(default_factory=dict)
    """The plan's prescriptions, by ROI name where it gives one and by its own description otherwise."""
    gantry_angles_deg: tuple[float, ...] = ()
    notes: tuple[str, ...] = ()
    synthetic: bool = False


class Source(Protocol):
    """One case on disk. It is cheap to make and to send to a worker."""

    @property
    def label(self) -> str: ...

    @property
    def folder(self) -> Path: ...

    @property
    def files(self) -> list[Path]:
        """Those that the structures, prescriptions and dose are read from."""

    def read(self) -> Export: ...

    def read_dose(self) -> Image | None: ...

    def read_ct(self) -> Image | None: ...


def content_key(files: Iterable[Path]) -> str:
    """The same for the same files, wherever they lie."""
    digests = []
    for path in files:
        try:
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise CaseError(f"{path} cannot be read ({error.strerror}). Check its permissions.") from None
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]
