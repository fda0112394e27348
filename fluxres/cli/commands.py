"""The table of commands. A command's file is imported only when that command is needed."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from fluxres.cli.arguments import Args, Parser


class Command(NamedTuple):
    summary: str
    file: str

    def load(self, name: str) -> tuple[Parser, Callable[[Args], int | None]]:
        """Import the command's file, and return its parser and its `run` function."""
        module = importlib.import_module(f"fluxres.cli.{self.file}")
        parser = Parser(name, module.__doc__ or "", module.EXAMPLE, vars(module).get("NOTES", ""))
        module.configure(parser)
        return parser, module.run


class Group:
    def __init__(self, summary: str, example: str, members: "dict[str, Command | Group]") -> None:
        self.summary, self.example, self.members = summary, example, members

    def find(self, word: str) -> str | None:
        """The name of the member that `word` means, in any letter case."""
        return next((key for key in self.members if key.lower() == word.strip().lower()), None)


_RESOURCE: dict[str, Command | Group] = {
    "list": Command("show free and down resources", "resource.listing"),
    "info": Command("count nodes, cores and GPUs", "resource.info"),
    "R": Command("print the resource set as R", "resource.r"),
    "status": Command("show which nodes are available, drained or offline", "resource.status"),
    "explain": Command(
        "say where a node's facts came from, and why it is down", "resource.explain"
    ),
    "health": Command("show which nodes fail their health check", "resource.health"),
    "drain": Command("take nodes out of service, or list those that are", "resource.drain"),
    "undrain": Command("put nodes back into service", "resource.undrain"),
    "down": Command("drain nodes, and ask that their work stop now", "resource.down"),
    "roll": Command("run a command on nodes, a few at a time", "resource.roll"),
    "reboot": Command("reboot nodes, a few at a time", "resource.reboot"),
    "remove": Command("take nodes out of the instance", "resource.remove"),
    "restore": Command("undo the removal of nodes", "resource.restore"),
    "reload": Command("grow or shrink the set from R or JGF", "resource.reload"),
    "import": Command("take over the drains of a Flux resource eventlog", "resource.importing"),
    "maintenance": Group(
        "plan windows in which nodes are out of service",
        "fluxres resource maintenance add --under rack3 --start 22:00 --duration 2h firmware",
        {
            "add": Command("plan a window", "resource.maintenance.add"),
            "list": Command("show the windows to come", "resource.maintenance.listing"),
            "cancel": Command("call a window off, or end it early", "resource.maintenance.cancel"),
        },
    ),
    "reservation": Group(
        "keep nodes for some users between two times",
        "fluxres resource reservation add --users alice --start 22:00 --duration 2h 'n[0-3]' demo",
        {
            "add": Command("reserve nodes", "resource.reservation.add"),
            "list": Command("show the reservations", "resource.reservation.listing"),
            "cancel": Command("call a reservation off", "resource.reservation.cancel"),
        },
    ),
    "history": Command("show what happened to some nodes", "resource.history"),
    "report": Command("account for availability and lost node-hours", "resource.report"),
    "eventlog": Command("show or follow the eventlog", "resource.eventlog"),
    "discover": Command("print resources as R, counts, hwloc XML or JGF", "resource.discover"),
    "monitor": Command("follow ranks as they go up and down", "resource.monitor"),
}
_R = {
    "encode": Command("write R from flags or from hwloc", "r.encode"),
    "decode": Command("print counts, ranks or hosts of R or JGF", "r.decode"),
    "merge": Command("unite resource sets", "r.merge"),
    "diff": Command("take later sets away from the first", "r.diff"),
    "intersect": Command("keep what all sets have", "r.intersect"),
    "rerank": Command("number the ranks anew", "r.rerank"),
    "convert": Command("convert between R, JGF and hwloc XML", "r.convert"),
}
_JOB = {
    "info": Command("say what a job ran, what it used, and why it ended", "job.info"),
    "attach": Command("show a job's output, and follow it", "job.attach"),
    "wait": Command("wait for jobs, and name those that failed", "job.wait"),
    "status": Command("wait for jobs, and exit with their status", "job.status"),
    "eventlog": Command("print a job's events", "job.eventlog"),
    "wait-event": Command("wait for one event of a job", "job.waitevent"),
    "kill": Command("send a signal to jobs' tasks", "job.kill"),
    "killall": Command("send a signal to all running jobs", "job.killall"),
    "hold": Command("keep jobs from starting", "job.hold"),
    "release": Command("let held jobs start", "job.release"),
    "urgency": Command("move a job ahead or back", "job.urgency"),
    "priority": Command("show why a job has its priority", "job.priority"),
    "update": Command("change a job's time limit, queue or name", "job.update"),
    "requeue": Command("end running jobs' tasks, and queue the jobs again", "job.requeue"),
    "rerun": Command("submit the failed ones of some jobs again", "job.rerun"),
    "raise": Command("post an exception on jobs", "job.exception"),
    "raiseall": Command("post an exception on all active jobs", "job.raiseall"),
    "purge": Command("forget jobs that have ended", "job.purge"),
    "memo": Command("keep notes with a job", "job.memo"),
    "taskmap": Command("say which tasks run on which node", "job.taskmap"),
    "stats": Command("count the jobs by state", "job.stats"),
    "timeleft": Command("print the time until a job's limit", "job.timeleft"),
    "last": Command("print the id of your latest job", "job.last"),
    "id": Command("print an id in another form", "job.convert"),
}
_QUEUE = {
    "list": Command("show the queues, with their limits and nodes", "queue.listing"),
    "status": Command("say whether jobs are accepted, and start", "queue.status"),
    "stop": Command("start no more jobs", "queue.stop"),
    "start": Command("let jobs start again", "queue.start"),
    "disable": Command("refuse new jobs", "queue.disable"),
    "enable": Command("accept new jobs again", "queue.enable"),
    "drain": Command("wait until no job is queued or running", "queue.drain"),
    "idle": Command("wait until no job runs", "queue.idle"),
}
_MODULE = {
    "list": Command("list the loaded modules", "module.listing"),
    "load": Command("load a module", "module.load"),
    "remove": Command("unload a module", "module.remove"),
    "reload": Command("unload a module and load it again", "module.reload"),
    "stats": Command("print a module's counters", "module.stats"),
}
FLUXRES = Group(
    "A hierarchical resource manager for clusters.",
    "fluxres start --size 4 fluxres resource list",
    {
        "start": Command("start an instance on this machine", "start"),
        "broker": Command("run this node's broker of a system instance", "broker"),
        "join": Command("add this node to a running instance", "join"),
        "imp": Command("run this node's root service", "imp"),
        "keygen": Command("write a CURVE key for a system instance", "keygen"),
        "shutdown": Command("end the instance", "shutdown"),
        "resource": Group(
            "see and drain resources", "fluxres resource drain 1 bad fan", {**_RESOURCE}
        ),
        "R": Group("work on R and JGF files", "fluxres R encode -H 'n[0-3]' -c 0-7", {**_R}),
        "run": Command("run a job, and show its output", "job.run"),
        "submit": Command("queue jobs", "job.submit"),
        "bulksubmit": Command("queue a job for each line of a file", "job.bulksubmit"),
        "alloc": Command("start a child instance on an allocation", "batch.alloc"),
        "batch": Command("queue a script that runs in a child instance", "batch"),
        "grow": Command("in a batch job, ask for more nodes", "batch.grow"),
        "shrink": Command("in a batch job, give nodes back", "batch.shrink"),
        "nest": Command("be a broker of a batch job's instance; its shell runs this", "batch.nest"),
        "jobs": Command("list jobs", "job.listing"),
        "cancel": Command("cancel jobs", "job.cancel"),
        "job": Group("look into a job, wait for it, or change it", "fluxres job info 12", {**_JOB}),
        "watch": Command("show the output of several jobs", "job.watch"),
        "update": Command("change a job's time limit, queue or name", "job.update"),
        "pgrep": Command("find jobs by name", "job.pgrep"),
        "pkill": Command("cancel jobs by name", "job.pkill"),
        "queue": Group("stop jobs from starting or coming in", "fluxres queue status", {**_QUEUE}),
        "pool": Group(
            "share licences and lab hardware",
            "fluxres pool hold board -- ./flash.sh",
            {
                "list": Command("show each pool's supply, holders and queue", "pool.listing"),
                "set": Command("change a pool's size", "pool.resize"),
                "hold": Command("run a command under a lease", "pool.hold"),
                "release": Command("end the lease of a job whose node was lost", "pool.release"),
                "drain": Command("take named items out of service", "pool.drain"),
                "undrain": Command("put named items back into service", "pool.undrain"),
            },
        ),
        "usage": Command("sum what users, accounts or queues have used", "usage"),
        "top": Command("watch nodes, drains, pools and jobs live", "top"),
        "sched": Group(
            "see, replace and compare schedulers",
            "fluxres sched use topo",
            {
                "status": Command("say which scheduler runs", "sched.status"),
                "use": Command("replace the scheduler", "sched.use"),
                "replay": Command("compare schedulers on a log of jobs", "sched.replay"),
            },
        ),
        "hostlist": Command("expand, fold and combine host lists", "hostlist"),
        "config": Group(
            "check a configuration, or apply it",
            "fluxres config check site.toml",
            {
                "check": Command("say what a configuration would give", "config.check"),
                "reload": Command("apply the edited files to the instance", "config.reload"),
                "from-slurm": Command("convert a slurm.conf", "config.from_slurm"),
            },
        ),
        "store": Group(
            "look after a state folder",
            "fluxres store backup /backup/fluxres",
            {
                "backup": Command(
                    "copy the stores, while the instance runs or not", "store.backup"
                ),
                "check": Command("read the stores through, and name any damage", "store.check"),
                "recover": Command("save what is left of damaged stores", "store.recover"),
            },
        ),
        "completion": Command("print a script that completes commands in your shell", "completion"),
        "uptime": Command("say how long the instance has run, and how it is", "uptime"),
        "exec": Command("run a command on some ranks, outside any job", "exec"),
        "proxy": Command("run a command or a shell against another instance", "proxy"),
        "getattr": Command("print a broker's attributes", "getattr"),
        "ping": Command("time round trips to a rank or a service", "ping"),
        "dmesg": Command("show a broker's log", "dmesg"),
        "overlay": Group(
            "see the tree of brokers",
            "fluxres overlay status",
            {
                "status": Command("draw the tree, with each rank's health", "overlay.status"),
                "versions": Command("show each broker's version", "overlay.versions"),
            },
        ),
        "module": Group("manage a broker's modules", "fluxres module reload resource", {**_MODULE}),
    },
)
