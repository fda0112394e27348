"""The [sched] table: which scheduler the instance runs."""

from fluxres.config.table import Config

DEFAULT_SCHEDULER = "backfill"


def read_sched(config: Config) -> str:
    """A scheduler's name or absolute path, as `--sched` takes it. Empty if the key is not set."""
    if (text := config.get("sched.name")) is None:
        return ""
    name: str = text.strip()
    if not name or not name.isprintable():
        raise config.fault("sched.name", 'name a scheduler: "fcfs", "topo", a .py file, or "none"')
    path, colon, class_name = name.partition(":")
    if "/" in path or path.endswith(".py"):
        return config.locate("sched.name", path) + colon + class_name
    return "none" if name.lower() == "none" else name
