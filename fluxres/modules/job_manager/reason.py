"""What a job waits for, in the part that anybody may read and the part that only its user may."""

from typing import NamedTuple


class Reason(NamedTuple):
    gist: str  # Our own words and figures.
    detail: str = ""  # It follows the gist, and may repeat a program, a provider or an admin.
