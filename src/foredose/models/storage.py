"""The model file: a zip of JSON and one block of numbers."""

import json
import zipfile
import zlib
from pathlib import Path

from foredose.anatomy.features import FEATURE_VERSION
from foredose.core.errors import ForedoseError
from foredose.core.files import replacing
from foredose.core.packing import pack, unpack
from foredose.models.model import Model

FORMAT_VERSION = 1
MAX_UNPACKED_BYTES = 1_000_000_000
_FORMAT = "foredose model"


def save_model(model: Model, path: str | Path) -> None:
    """The same model gives the same bytes."""
    manifest = {"format": _FORMAT, "format_version": FORMAT_VERSION, "feature_version": FEATURE_VERSION}
    text, block = pack(model)
    with replacing(Path(path)) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in (
            ("manifest.json", json.dumps(manifest).encode()),
            ("model.json", text),
            ("arrays.bin", block),
        ):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def load_model(path: str | Path) -> Model:
    if not Path(path).is_file():
        raise ForedoseError(f"There is no model file {path}. Check the path, or make one with `foredose train`.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ForedoseError(
                    f"{path} unpacks to more than the {MAX_UNPACKED_BYTES:,} bytes that a model may have."
                )
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format_version"] > FORMAT_VERSION or manifest["feature_version"] > FEATURE_VERSION:
                raise ForedoseError(
                    f"{path} was made by a newer foredose: its format version is {manifest['format_version']}, "
                    "and this one "
                    f"reads up to {FORMAT_VERSION}. Upgrade foredose."
                )
            return unpack(Model, archive.read("model.json"), archive.read("arrays.bin"))
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, OSError):
        raise ForedoseError(
            f"{path} is damaged, or is not a foredose model. Copy it again, or train it anew."
        ) from None


def as_model(model: str | Path | Model) -> Model:
    return model if isinstance(model, Model) else load_model(model)
