"""Be one broker of a batch job's child instance. The job's shell runs this on each node.

Submit such a job with 'fluxres batch' or 'fluxres alloc --bg'. -S and -c are flux-broker's, for the
jobs of stock 'flux batch' and 'flux alloc'.
"""

import json
import math
import os
import re
import sys

from fluxres.broker.launch.command import Command
from fluxres.broker.launch.interface import address_for, listening
from fluxres.broker.launch.pmi import Pmi
from fluxres.broker.launch.rendezvous import meet
from fluxres.broker.launch.start import run_instance
from fluxres.broker.overlay.endpoints import Endpoints
from fluxres.broker.settings import Parent, Settings
from fluxres.cli import start
from fluxres.cli.arguments import Args, Parser, UsageError, add_conf
from fluxres.cli.batch import child
from fluxres.cli.batch.conf import settings_in
from fluxres.client.jobs.connection import JobClient
from fluxres.client.reconnect import Retry
from fluxres.config.keys import Keys
from fluxres.config.site import site_of
from fluxres.config.table import Config, load_config
from fluxres.config.tree import Tree, tree_of
from fluxres.model.errors import InputError, quote
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.process.environment import given_environment

EXAMPLE = "fluxres batch -N 2 steps.sh    # the job runs fluxres nest on each node"

# What the job's shell said of this task. The instance's command is no task of any job.
_OF_THE_TASK = re.compile(
    r"FLUX(RES)?_(JOB_(ID|SIZE|NNODES)|TASK_\w+)|FLUX_PMI_\w+|PMIX?_(?!MCA)\w+"
)
_NO_COMMAND = "broker.rc2_none"
_CONFIG_KEYS = {  # For the attributes of Flux's broker that have a counterpart.
    "tbon.topo": "tbon.topo={}",
    "tbon.fanout": "tbon.topo=kary:{}",
    "tbon.interface-hint": "tbon.interface-hint={}",
    "broker.quorum-timeout": "broker.quorum-timeout={}",
}


def configure(parser: Parser) -> None:
    parser.add("--R FILE", "the allocation, which the job's shell names")
    parser.add_flag("--wait-for-jobs", help="go on after COMMAND, until every job has ended")
    start.add_sched(parser)
    add_broker_flags(parser)
    parser.add_rest("command", "COMMAND", help="what to run in the instance")


def add_broker_flags(parser: Parser) -> None:
    add_conf(parser)
    parser.add("-c --config-path FILE", "a config in TOML or JSON", action="append", default=[])
    parser.add("-S --setattr NAME=VALUE", "a broker's attribute", action="append", default=[])


def settings_from(args: Args) -> list[str]:
    attributes = dict(text.partition("=")[::2] for text in args.setattr)
    attributes.pop(_NO_COMMAND, None)
    files = [setting for path in args.config_path for setting in settings_in(path)]
    return [*files, *args.conf, *map(_setting_for, attributes.items())]


def run(args: Args) -> int:
    if args.R is None or "FLUXRES_JOB_ID" not in os.environ:
        raise UsageError("only a batch job's shell runs this: use 'fluxres batch'")
    with open(args.R, "rb") as file:
        grant = decode_r(json.load(file))
    is_idle = any(text.partition("=")[0] == _NO_COMMAND for text in args.setattr)
    config = load_config(None, settings_from(args))
    job_id = int(os.environ["FLUXRES_JOB_ID"])
    with _parent_client() as parent:
        settings = _settings(parent, config, grant, job_id)
    environment = {k: v for k, v in given_environment().items() if not _OF_THE_TASK.fullmatch(k)}
    environment |= child.enclosing_variables(job_id)
    # The instance's own helpers are Python programs too, and must find this fluxres.
    os.environ.pop("PYTHONHOME", None)
    os.environ["PYTHONPATH"] = ":".join(filter(None, [*sys.path, os.environ.get("PYTHONPATH")]))
    words = args.command or ([] if is_idle else [environment.get("SHELL") or "/bin/sh"])
    command = Command(words, environment, is_in_job=True, waits_for_jobs=args.wait_for_jobs)
    return run_instance(start.completed(settings, args.sched), command)


def _parent_client() -> JobClient:
    """The node's broker may be restarting. If it is gone for good, the shell ends this task."""
    retry = Retry(restart_s=math.inf)
    while True:
        with retry:
            return JobClient()


def _setting_for(attribute: tuple[str, str]) -> str:
    name, value = attribute
    if name not in _CONFIG_KEYS:
        known = ", ".join([*_CONFIG_KEYS, _NO_COMMAND])
        raise InputError(f"fluxres has no broker attribute {quote(name)} to set: it takes {known}")
    return _CONFIG_KEYS[name].format(value)


def _settings(parent: JobClient, config: Config, grant: ResourceSet, job_id: int) -> Settings:
    size, tree = grant.nnodes, tree_of(config)
    endpoints = _endpoints(parent, config, tree)
    endpoints = endpoints._replace(host=grant.hosts[endpoints.rank])
    site = site_of(config, size=size, hosts=grant.hosts, parent=grant, only_rank=endpoints.rank)
    return Settings(
        site if endpoints.rank else child.with_parents_graph(site, parent, grant),
        size,
        tree,
        quorum=size,
        endpoints=endpoints,
        parent=Parent(parent.uri, job_id, grant.ranks),
        level=int(parent.insist("attr.get", {"name": "instance-level"})["value"]) + 1,
    )


def _endpoints(parent: JobClient, config: Config, tree: Tree) -> Endpoints:
    """Even an instance of one node listens, since it may ask for more."""
    hint = config.get("tbon.interface-hint", "")
    if pmi := Pmi.from_environment(os.environ):
        return meet(pmi, tree, hint or child.address_toward_parent(parent))[0]
    address = address_for(hint) or child.address_toward_parent(parent)
    return listening(Endpoints(0, "", keys=Keys.generate()), address)
