"""CSV whose text cells a spreadsheet never runs as formulas."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

# Where the decimal mark is a comma, Excel starts a new cell at each semicolon, quoted or not.
_CELL_START = r"(^|[;\t\r\n])"


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """An apostrophe goes before whatever could start a formula."""
    risky, text = re.compile(_CELL_START + r"""(?=[\s"]*[=+\-@'])"""), io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [risky.sub(r"\1'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def without_apostrophes(cell: str) -> str:
    """What `csv_text` was given."""
    return re.sub(_CELL_START + "'", r"\1", cell)
