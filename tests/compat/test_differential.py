"""The same admin commands go to flux-core and to fluxres, and must print the same."""

import json
import random
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.instance import PATIENCE_S, environment, fluxres, run
from tests.shared import needs_flux

pytestmark = needs_flux

HOSTS = [
    "head",
    "n3",
    "n1",
    "gpu2",
    "n2",
    "gpu1",
]  # Not in order of name. The last two are offline.
CONFIG = """
[resource]
exclude = "head"
noverify = true
config = [
    { hosts = "head,n3,n1,gpu2,n2,gpu1", cores = "0-3" },
    { hosts = "n[1-3]", properties = ["batch"] },
    { hosts = "n1", cores = "4-7", properties = ["fast"] },
    { hosts = "gpu[1-2]", gpus = "0-1", properties = ["debug"] },
]
[queues]
batch.requires = ["batch"]
debug.requires = ["debug"]
"""
MINUTE = re.compile(r"\w{3}\d\d \d\d:\d\d")
REASONS = ["", "", "fan", "bad DIMM in slot 3", "größer", "10", "9", "x" * 31, "x" * 31 + "y"]
SCHEDULER_STATES = ["free", "allocated", "up", "down", "all"]
ADMIN_STATES = "all avail exclude drain drained draining torpid allocated online offline".split()  # noqa: SIM905
LIST_FORMATS = [
    "default",
    "rlist",
    "{nodelist}",
    "{queue} {ranks}",
    "sort:-ncores,state {state:_^12} +:{ncores:>2} ?:{propertiesx:h}|{rlist:<16.16+}|",
    "?+:{queue:.3+} {nnodes:03d} {ngpus!P} {ncores!F} {ncores!H}",
]
ADMIN_FORMATS = [
    "default",
    "long",
    "{nodelist}",
    "{statex} {nnodes} {nodelist}",
    "sort:-reason {up.ascii} {status:>8} ?+:{reason:<4.4+} {ranks}",
    "sort:nnodes {color_up}{state}{color_off} {reason:<8.8h+} +:{nodelist:>3}",
]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    (path := tmp_path_factory.mktemp("site") / "site.toml").write_text(CONFIG)
    return path


@pytest.fixture(scope="module")
def ours(module_instance, config):
    return module_instance("--size", 4, "--hosts", ",".join(HOSTS), "--config", config).env()


@pytest.fixture(scope="module")
def theirs(config):
    """The instance lives as long as its command's stdin."""
    command = ["flux", "start", "-s6", f"--test-hosts={','.join(HOSTS)}", "-Sbroker.quorum=6"]
    command += [f"--config-path={config}", "--test-exit-mode=leader"]
    command += ["sh", "-c", "echo $FLUX_URI && exec cat"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment()
    ) as process:
        try:
            env = {"FLUX_URI": process.stdout.readline().strip()}
            assert env["FLUX_URI"], "flux did not start"
            for rank in (4, 5):
                run("flux", "overlay", "disconnect", rank, env=env)
            wait = "import flux; flux.Flux().rpc('resource.monitor-waitup', {'up': 4}).get()"
            run("flux", "python", "-c", wait, env=env)
            yield env
        finally:
            process.stdin.close()
            process.wait(PATIENCE_S)


@pytest.fixture
def both(ours, theirs):
    def ask(*words):
        with ThreadPoolExecutor() as pool:
            flux = pool.submit(run, "flux", "resource", *words, check=False, env=theirs)
            return fluxres("resource", *words, check=False, env=ours), flux.result()

    ask("undrain", "-f", "1-5")
    return ask


def targets(rng):
    ranks = sorted(rng.sample(range(1, 6), rng.randint(1, 3)))
    good = [",".join(map(str, ranks)), ",".join(HOSTS[rank] for rank in ranks)]
    return rng.choice([*good * 4, "n[1-2]", "2-4", "0-1", "5-6", "n1,nowhere"])


def maybe(rng, chance, *words):
    return list(words) if rng.random() < chance else []


def some(rng, choices):
    return ",".join(rng.sample(choices, rng.randint(1, 3)))


def change(rng):
    mode = rng.choice([[], [], [], ["-f"], ["-ff"], ["-u"], ["--force"], ["-u", "-f"]])
    verb = rng.choice(["drain", "drain", "undrain"])
    if (named := targets(rng)) == "0-1":  # Given a mode, Flux drains even an excluded rank.
        mode = []
    return [verb, *mode, named, *rng.choice(REASONS).split()]


def question(rng):
    verb = rng.choice(["list", "list", "status", "status", "drain", "info", "R"])
    queue = rng.choice(["batch", "batch", "debug", "debug", "none"])
    words = [verb, *rng.choice([[], [], [], ["-i", targets(rng)], ["-q", queue]])]
    if verb != "drain":
        words += maybe(
            rng, 0.6, "-s", some(rng, ADMIN_STATES if verb == "status" else SCHEDULER_STATES)
        )
    if verb in ("list", "status", "drain"):
        words += ["-o", rng.choice(LIST_FORMATS if verb == "list" else ADMIN_FORMATS)]
        words += maybe(rng, 0.3, "-n")
    if verb in ("list", "info"):
        words += rng.choice([[], [], ["--skip-empty"], ["--no-skip-empty"]])
    if verb in ("status", "drain"):
        words += maybe(rng, 0.3, "--color=always")
    return words


def timeless(result):
    return result.returncode, MINUTE.sub("TIME", result.stdout)


@pytest.mark.parametrize("seed", range(2))
def test_a_random_sequence_of_commands(both, seed):
    rng, history = random.Random(seed), []
    for _ in range(5):
        for words in (change(rng), change(rng), question(rng), question(rng), question(rng)):
            history.append(shlex.join(words))
            results = both(*words)
            # The end of a minute may fall between the two brokers' drains, and split a line.
            if all(len(set(MINUTE.findall(result.stdout))) < 2 for result in results):
                assert timeless(results[0]) == timeless(results[1]), "\n".join(
                    [*history, results[0].stderr]
                )


def test_drain_events_have_the_same_contexts(both):
    both("drain", "n[1-2]", "größer", "fan")
    both("drain", "-ff", "2-3")
    both("undrain", "-u", "1-4", "mended")
    our_events, their_events = (
        [event for event in map(json.loads, result.stdout.splitlines()) if "drain" in event["name"]]
        for result in both("eventlog", "-f", "json")
    )
    for our, their in zip(our_events[-3:], their_events[-3:], strict=True):
        added = {key: our["context"][key] for key in ("seq", "source", "userid")}
        assert (our["name"], our["context"]) == (their["name"], their["context"] | added)


@pytest.mark.parametrize("flags", ["-H -L", "-T iso --color=never", "-T offset -L", "-f json"])
def test_flux_shows_our_eventlog_as_we_do(ours, flags):
    fluxres("resource", "drain", "-f", "n1", 'größer "fan"', env=ours)
    words, env = ["resource", "eventlog", *flags.split()], ours | {"TZ": "EST5"}
    assert fluxres(*words, env=env).stdout == run("flux", *words, env=env).stdout
