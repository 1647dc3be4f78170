import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

import foredose
from foredose.cli import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run the fault and bad input tests at full length")


@pytest.fixture
def thorough(request):
    return request.config.getoption("--thorough")


def need(is_there, what):
    """CI has everything, so there a missing piece is a failure."""
    if not is_there:
        (pytest.fail if os.environ.get("FOREDOSE_NO_SKIPS") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("FOREDOSE_TEST_DATA", Path(__file__).parents[2] / "shared"))
    need((folder / "dicom").is_dir(), "the public test data in ../shared or $FOREDOSE_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def openkbp(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("openkbp")
    subprocess.run([sys.executable, shared / "openkbp" / "unpack.py", folder, "--limit", "24"], check=True)
    return folder


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Sixty phantoms, of which numbers 5, 17 and 33 are poor plans. Tests that change a library use `own_library`."""
    path = tmp_path_factory.mktemp("library") / "phantoms.db"
    cohort = [foredose.phantom_case(n, organ_excess=0.6 * (n in (5, 17, 33))) for n in range(1, 61)]
    foredose.import_cases(cohort, path, protocol="head-and-neck")
    return path


@pytest.fixture
def own_library(library, tmp_path):
    return Path(shutil.copy(library, tmp_path / "own.db"))


@pytest.fixture(scope="session")
def trained(library):
    return {
        method: foredose.train(library, library.with_name(f"{method}.model"), method=method, report=method == "blend")
        for method in ("blend", "ensemble", "localized")
    }


@pytest.fixture(scope="session")
def model(trained):
    return trained["blend"].model


@pytest.fixture(scope="session")
def model_path(trained, library):
    return library.with_name("blend.model")


@pytest.fixture(scope="session")
def exports(tmp_path_factory):
    """Twelve phantoms as DICOM."""
    folder = tmp_path_factory.mktemp("exports")
    for number in range(1, 13):
        foredose.write_dicom(foredose.phantom_case(number), folder / f"p{number:02d}")
    return folder


@pytest.fixture(scope="session")
def small(exports, tmp_path_factory):
    """The library and the model of `exports`."""
    folder = tmp_path_factory.mktemp("small")
    foredose.import_cases(exports, folder / "small.db", protocol="head-and-neck")
    foredose.train(folder / "small.db", folder / "small.model", report=False)
    return SimpleNamespace(library=folder / "small.db", model=folder / "small.model")


@pytest.fixture
def run(monkeypatch, capsys):
    """Run a command as a shell would. Returns its exit status, stdout and stderr."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["foredose", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (code or 0, out, err)

    return run


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    need(chromium, "Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
