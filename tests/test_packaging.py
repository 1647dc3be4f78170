"""What can be checked quickly of an installation. `.ci/installs` makes real ones."""

import re
import zipfile
from pathlib import Path

import numba
from hatchling.builders.wheel import WheelBuilder

from foredose.core.arrays import kernel

ROOT = Path(__file__).parents[1]
SOURCES = [path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts]


def test_the_wheel_holds_every_source_file(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    assert {path.relative_to(ROOT / "src").as_posix() for path in SOURCES} <= set(zipfile.ZipFile(wheel).namelist())


def test_nothing_needs_fork_posix_or_the_locales_encoding():
    posix = r"\b(fork|fcntl|pwd|grp|termios|resource|killpg|getuid|uname|mkfifo|SIGKILL|SIGALRM|SIGHUP|/tmp|/dev)\b"
    for path in (path for path in SOURCES if path.suffix == ".py"):
        assert not re.search(posix + r"|\.read_text\(\)|\.write_text\(|\.open\(\)", path.read_text("utf-8")), path


def test_kernels_run_where_no_cache_can_be_written():
    # Like a read-only installation and home, a function without a file leaves numba no place for its cache.
    doubled = kernel(eval("lambda x: 2 * x"))
    assert (doubled(4), numba.extending.is_jitted(doubled)) == (8, True)
