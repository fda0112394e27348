"""Say which tasks of a job run on which of its nodes. By default it prints the map of RFC 34."""

from fluxres.cli.arguments import Args, Parser, one_of, whole_number
from fluxres.cli.eventformat import compact_json
from fluxres.cli.job.eventlog import events_of
from fluxres.client.jobs.connection import JobClient
from fluxres.model.errors import InputError, inert
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.jobid import parse_job_id
from fluxres.model.taskmap import Block, count_nodes, parse_task_map, process_mapping, tasks_by_node

EXAMPLE = """\
fluxres job taskmap --to hosts 12
fluxres job taskmap --hostname 5 12
fluxres job taskmap --to raw '[[0,2,4,1]]'"""


def configure(parser: Parser) -> None:
    parser.add("what ID|MAP", "a job, or a map in JSON or in the form raw or pmi")
    number, forms = whole_number(0), ["raw", "pmi", "hosts", "multiline"]
    parser.add("--taskids N", "the tasks on the job's node N, from 0", type=number)
    parser.add("--ntasks N", "how many those are", type=number)
    parser.add("--nodeid N", "the node of task N", type=number)
    parser.add("--hostname N", "the host of task N", type=number)
    parser.add("--to FORM", ", ".join(forms), type=one_of(forms))


def run(args: Args) -> None:
    try:
        job_id = parse_job_id(args.what)
    except InputError:
        blocks, hosts = parse_task_map(args.what), Hostlist.parse("")
        if args.hostname is not None or args.to == "hosts":
            raise InputError("a map names no hosts: give a job's id") from None
    else:
        blocks, hosts = _of_job(job_id)
    by_node = list(map(IdSet, tasks_by_node(blocks, max(len(hosts), count_nodes(blocks)))))
    for line in _answer(args, blocks, hosts, by_node):
        print(inert(line))


def _of_job(job_id: int) -> tuple[list[Block], Hostlist]:
    with JobClient() as client:
        events = events_of(client, job_id, "exec", follow=True)
        if not (start := next((e for e in events if e["name"] == "shell.start"), None)):
            raise InputError(f"job {job_id} has ended, and started no task")
        nodelist = client.rpc("job-manager.lookup", {"id": job_id})["R"]["execution"]["nodelist"]
    blocks = [Block(*block) for block in start["context"]["taskmap"]["map"]]
    return blocks, Hostlist.parse(",".join(nodelist))


def _answer(args: Args, blocks: list[Block], hosts: Hostlist, by_node: list[IdSet]) -> list[str]:
    if (node := args.ntasks if args.taskids is None else args.taskids) is not None:
        if node >= len(by_node):
            raise InputError(f"no node {node}: the job has the nodes 0 to {len(by_node) - 1}")
        return [str(len(by_node[node]) if args.taskids is None else by_node[node])]
    if (task := args.hostname if args.nodeid is None else args.nodeid) is not None:
        if (node := next((n for n, tasks in enumerate(by_node) if task in tasks), None)) is None:
            raise InputError(f"no task {task}: the job has {sum(map(len, by_node))}, from 0")
        return [hosts[node] if args.nodeid is None else str(node)]
    match args.to:
        case "raw":
            return [";".join(map(str, by_node))]
        case "pmi":
            return [process_mapping(blocks)]
        case "hosts":
            return [f"{host}: {tasks}" for host, tasks in zip(hosts, by_node, strict=True)]
        case "multiline":
            pairs = sorted((task, node) for node, tasks in enumerate(by_node) for task in tasks)
            return [f"{task}: {node}" for task, node in pairs]
    return [compact_json(blocks)]
