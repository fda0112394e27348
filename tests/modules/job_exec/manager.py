"""A stand-in for the job manager, which speaks the exec protocol to a real instance."""

import contextlib
import itertools
import json
import os
import time
from collections import defaultdict

from fluxres.messages import exec as messages
from fluxres.messages.exec import Finished, Follow, Orders, Output, Raised, Start, Started
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from fluxres.model.shell_options import ShellOptions
from fluxres.wire import jobio
from tests.instance import PATIENCE_S

MB = 2**20

_ids = itertools.count(1)


def nodes(size=1, cores="0-3"):
    """Flags for `fluxres start`."""
    return (
        "--size",
        size,
        "--conf",
        f'resource.config=[{{hosts="n[0-{size - 1}]",cores="{cores}"}}]',
    )


def order(script, cwd, *, ranks="0", each=1, memory=0, gpus="", options=None, start=None, **spec):
    """A `Start` of `each` tasks on each rank. `script` is for sh, unless it is a list."""
    ranks, now = IdSet.parse(ranks), time.time()
    gpus_each = len(IdSet.parse(gpus)) // each
    demand = Demand(each * len(ranks), gpus=gpus_each, memory_bytes=memory, nodes=len(ranks))
    command = ("sh", "-c", script) if isinstance(script, str) else tuple(script)
    environment = {"PATH": os.environ["PATH"]} | spec.pop("environment", {})
    options = ShellOptions(**options or {})
    jobspec = Jobspec(demand, command, demand.slots, cwd=str(cwd), options=options, **spec)
    children = {"core": str(IdSet.below(each))} | ({"gpu": gpus} if gpus else {})
    execution = {
        "R_lite": [{"rank": str(ranks), "children": children}],
        "nodelist": [f"n[{ranks}]"],
        "starttime": now,
        "expiration": jobspec.duration_s and now + jobspec.duration_s,
    }
    grant = {"version": 1, "execution": execution}
    if memory:
        grant["attributes"] = {"fluxres": {"memory": {str(ranks): memory * each}}}
    texts = json.dumps(encode_jobspec(jobspec)), json.dumps(environment)
    start = dict(start or {})
    return Start((start.pop("id", None) or next(_ids), now), grant, *texts, **start)


class Manager:
    """Takes the place of the `jobs` module. `reports` has each run's, in order."""

    def __init__(self, instance, cwd):
        self.instance, self.cwd = instance, cwd
        self.connect()

    def connect(self, *keys):
        self.client = self.instance.client()
        with contextlib.suppress(OSError):
            self.client.rpc("module.remove", {"name": "jobs"})
        self.follow(*keys)

    def follow(self, *keys):
        self.reports = defaultdict(list)
        self._stream = self.client.call_stream(Follow(list(keys)))
        self._read()

    def _read(self):
        for report in self._stream.next(PATIENCE_S).reports:
            self.reports[report.key].append(report)

    def send(self, *orders):
        self.client.call(Orders(list(orders)), timeout_s=PATIENCE_S)

    def start(self, script="true", **details):
        self.last = order(script, details.pop("cwd", self.cwd), **details)
        self.send(self.last)
        return self.last.key

    def resume(self, start):
        start.resume = True
        self.send(start)

    def cancel(self, key):
        self.send(messages.Cancel(key))

    def find(self, key, kind):
        return next((report for report in self.reports[key] if isinstance(report, kind)), None)

    def wait(self, key, kind=Finished):
        while not (report := self.find(key, kind)):
            assert kind is messages.Leftover or not self.find(key, Finished), self.reports[key]
            self._read()
        return report

    def outcome(self, key):
        """The status, and the type and note of what was raised."""
        status, raised = self.wait(key).status, self.find(key, Raised)
        return (status, raised.type, raised.note) if raised else (status, "", "")

    def records(self, key, offset=0):
        rank = self.wait(key, Started).rank
        return self.instance.client().call_stream(Output(key, offset), rank=rank)

    def output(self, key):
        """An attached run's stdout and stderr."""
        streams = {jobio.STDOUT: bytearray(), jobio.STDERR: bytearray()}
        for payload in self.records(key):
            for stream, _, data in jobio.unpack_output(payload):
                streams[stream] += data
        return tuple(map(bytes, streams.values()))

    def run(self, script, **details):
        """The lines that a job prints, which must succeed."""
        key = self.start(script, start={"attached": True} | details.pop("start", {}), **details)
        out, err = self.output(key)
        assert (self.outcome(key), err) == ((0, "", ""), b"")
        return os.fsdecode(out).splitlines()

    def feed(self, key, offset, data):
        rank = self.wait(key, Started).rank
        self.client.rpc_raw("exec.input", jobio.pack_input(key, offset, data), rank=rank)
