"""A broker's attributes: the facts that `fluxres getattr` shows."""

import os

import fluxres
from fluxres.broker.overlay.overlay import Overlay
from fluxres.broker.settings import Settings
from fluxres.config.jobs import job_settings
from fluxres.model.jobid import format_f58

# The release of flux-core whose protocol we speak. `flux proxy` compares `version` with its own.
FLUX_VERSION = "0.88.0"


def attributes_of(settings: Settings, overlay: Overlay, started_at: float) -> dict[str, str]:
    rank = overlay.endpoints.rank
    attributes = {
        "rank": rank,
        "size": len(overlay.hosts),
        "hostlist": overlay.hosts,
        "hostname": overlay.endpoints.host,
        "local-uri": settings.uri(rank),
        "rundir": settings.rundir,
        "statedir": settings.statedir,
        "instance-level": settings.level,
        "broker.pid": os.getpid(),
        "broker.quorum": settings.quorum,
        "broker.restartable": int(overlay.endpoints.is_system_instance),
        "broker.starttime": f"{started_at:.2f}",
        "security.owner": os.getuid(),
        "tbon.topo": str(settings.tree),
        "version": f"{FLUX_VERSION}-fluxres-{fluxres.__version__}",
        "fluxres.version": fluxres.__version__,
    }
    if overlay.endpoints.is_system_instance:
        attributes["exec.reattach-timeout"] = job_settings(settings.site.config).reattach_timeout_s
    if parent := settings.parent:
        attributes["parent-uri"] = parent.uri
        attributes |= {"jobid": format_f58(parent.job)} if parent.job else {}
    return {name: str(value) for name, value in attributes.items()}
