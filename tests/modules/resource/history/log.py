"""An eventlog with times of a test's choosing, in a real store, and the worker's answers on it."""

import json

from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.modules.resource.history.worker import answer
from fluxres.store.tables import Batch, Tables

ORIGIN, HOUR_S = 1_700_000_000, 3600


class Log:
    """Times are hours since ORIGIN."""

    def __init__(self, folder):
        self.path, self.seq = str(folder / "resource.sqlite"), 0
        self.tables = Tables(self.path)
        self.tables.commit(Batch())
        self.tables.query("PRAGMA synchronous = OFF")

    def add(self, hour, name, hosts=None, attachment=None, **context):
        if hosts is not None:
            ranks = self.hosts.find(Hostlist.parse(hosts))
            context |= {"idset": str(ranks), "nodelist": str(self.hosts.select(ranks))}
        if name in ("drain", "undrain"):
            context = {"source": "admin", "userid": 7, "overwrite": 0} | context
        self.seq += 1
        texts = json.dumps(context), attachment and json.dumps(attachment)
        self.tables.commit(Batch([(self.seq, float(ORIGIN + hour * HOUR_S), name, *texts, None)]))

    def start(self, hour, hosts, online=None, **more):
        self.hosts = Hostlist.parse(hosts)
        ranks = str(IdSet.below(len(self.hosts)))
        self.add(hour, "restart", ranks=ranks, online="", nodelist=hosts, **more)
        self.add(hour, "online", hosts if online is None else online)

    def report(self, since, until, top=100):
        window = {"since": ORIGIN + since * HOUR_S, "until": ORIGIN + until * HOUR_S}
        return answer(self.path, "report", **window, now=window["until"], top=top)

    def history(self, targets, since=-1000, until=1000, limit=1000):
        window = {"since": ORIGIN + since * HOUR_S, "until": ORIGIN + until * HOUR_S}
        return answer(self.path, "history", targets=targets, limit=limit, **window)

    def at(self, hour):
        return answer(self.path, "status-at", time=ORIGIN + hour * HOUR_S)

    def retain(self, hour):
        while cuts := answer(self.path, "cuts", horizon=ORIGIN + hour * HOUR_S)["cuts"]:
            for row in cuts:
                self.tables.commit(Batch(drop_through=row[0], replacements=[row]))


def hours(report):
    return {(e["source"] or e["cause"], e["reason"]): e["node_hours"] for e in report["by_reason"]}
