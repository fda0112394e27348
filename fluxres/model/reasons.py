"""The reason of a drain, as it is shown to guests."""

# What a health check prints may repeat its arguments or its environment, which may hold secrets.
# A nested instance copies its parent's reasons, and so may have such output too.
STAND_INS = {"health": "health check", "parent": "drained in the parent instance"}


def public_reason(source: str, reason: str) -> str:
    return STAND_INS.get(source, reason)
