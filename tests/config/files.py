"""Config files and resource documents for tests."""

import json
from pathlib import Path

from fluxres.config.site import load_site


def write(name, content):
    """Text or bytes as they are, anything else as JSON. Returns the name."""
    if not isinstance(content, str | bytes):
        content = json.dumps(content, indent=1)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(name)


def entry(hosts, **keys):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in ({"hosts": hosts} | keys).items())
    return "[[resource.config]]\n" + "".join(lines)


def r_of(ranks, hosts, **children):
    r_lite = [{"rank": ranks, "children": children}]
    return {"version": 1, "execution": {"R_lite": r_lite, "nodelist": [hosts]}}


def site_of(text, *settings, **options):
    return load_site(write("site.toml", text), settings, **options)


def answer(cluster, *words, **options):
    """What a command prints with --json."""
    return json.loads(cluster.cli(*words, "--json", **options).stdout)


def drains(cluster):
    return {row["nodelist"]: row["reason"] for row in answer(cluster, "resource", "drain")}
