from fluxres.model.jobspec import Demand, Jobspec, encode_jobspec
from tests.instance import PATIENCE_S, environment, wait_for


def submit(client, script="true", *, cc="", cores=1, duration_s=0.0, **pools):
    env, wants = {"PATH": environment()["PATH"]}, tuple(pools.items())
    spec = Jobspec(Demand(cores=cores), ("sh", "-c", script), 1, duration_s, "/", env, pools=wants)
    request = {"jobspec": encode_jobspec(spec), "cc": cc}
    return client.rpc("job-manager.submit", request, timeout_s=PATIENCE_S)["id"]


def pool(client, name):
    return client.rpc("pool.list")["pools"][name]


def await_counts(client, name, **counts):
    wait_for(lambda: counts.items() <= pool(client, name).items())


def acquire(client, pools, **more):
    """The stream, and its acknowledgement."""
    stream = client.stream("pool.acquire", {"pools": pools} | more)
    return stream, stream.next(PATIENCE_S)
