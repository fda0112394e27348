"""The reason of a drain, as it is shown to guests."""

# What a health check prints may repeat its arguments or its environment, which may hold secrets.
# A nested instance copies its parent's reasons, and so may have such output too.
STAND_INS = {"health": "health check", "parent": "drained in the parent instance"}
GUARDED_SOURCES = (*STAND_INS, "sick")

_SCRIPTS = ("prolog ", "epilog ", "housekeeping ")  # What one printed follows the first colon.


def public_reason(source: str, reason: str) -> str:
    if source == "sick" and reason.startswith(_SCRIPTS):
        return reason.partition(":")[0]
    return STAND_INS.get(source, reason)
