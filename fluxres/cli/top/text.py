"""Text of a known width on the screen."""

import sys

from rich.cells import cell_len, set_cell_size

from fluxres.model.errors import inert

_MAX_CHARS_IN_CELL = 4  # A letter, and its accents.


def fit(text: object, width: int) -> str:
    """Users' text as the terminal can show it, inert, and cut to `width`."""
    encoding = sys.stdout.encoding
    start = inert(str(text)[: _MAX_CHARS_IN_CELL * (width + 1)])
    shown = start.encode(encoding, "backslashreplace").decode(encoding)
    return shown if cell_len(shown) <= width else set_cell_size(shown, max(0, width - 1)) + "~"


def pad(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))
