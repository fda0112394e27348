"""The keys that say what other users may do, and where the root service is."""

from typing import Any

from fluxres.imp.protocol import DEFAULT_SOCKET


def imp_socket(table: dict[str, Any]) -> str:
    return str(table.get("exec", {}).get("imp-socket", DEFAULT_SOCKET))


def allows_guest_jobs(table: dict[str, Any]) -> bool:
    """Flux's `exec.imp` allows them too, unless our own key says otherwise."""
    return bool(table.get("access", {}).get("allow-guest-jobs", table.get("exec", {}).get("imp")))
