import errno
import signal

import pytest

from fluxres.model import decode_r
from tests.errors import refused
from tests.modules.resource.queries import configured, events, order, status


def numbers(found):
    return [event["context"]["seq"] for event in found]


@pytest.fixture
def start(instance, tmp_path):
    return lambda: instance("--size", 2, *configured("n[0-1]"), "--statedir", tmp_path)


def fill(client, count):
    drain = {"targets": "1", "reason": "r" * 1000, "mode": "overwrite"}
    for reply in [client.stream("resource.drain", drain) for _ in range(count)]:
        reply.next()


def test_history_ends_with_an_empty_response_and_then_events_are_live(start):
    client = start().client(1)
    journal, history = client.stream("resource.journal"), []
    while (response := journal.next())["events"]:
        history.append(response)
    assert history[0]["epoch"] == status(client)["epoch"]
    assert history[0]["events"][0]["context"]["nodelist"] == "n[0-1]"
    (definition,) = [response for response in history if "R" in response]
    assert [event["name"] for event in definition["events"]] == ["resource-define"]
    assert decode_r(definition["R"]).ncores == 16
    seq = order(client, "drain", "1")
    assert numbers(journal.next()["events"]) == [seq, seq + 1]


def test_since_resumes_from_any_place_in_the_store_or_in_memory(start):
    client = start().client(1)
    fill(client, 300)
    history, epoch = events(client), status(client)["epoch"]
    assert numbers(history) == list(range(1, len(history) + 1))
    for seq in (0, 1, 100, len(history) - 1, len(history)):
        assert events(client, {"epoch": epoch, "seq": seq}) == history[seq:]
    for place in ({"epoch": "other", "seq": 5}, {"epoch": epoch, "seq": 10**9}):
        assert events(client, place) == history


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_history_and_its_numbers_go_on_across_a_restart(start, number):
    first = start()
    order(first.client(), "drain", "1", "fan")
    before, epoch = events(first.client()), status(first.client())["epoch"]
    first.kill(0, number)
    first.process.wait()
    client = start().client()
    after = events(client)
    assert after[: len(before)] == before
    assert numbers(after) == sorted(set(numbers(after)))
    resumed = events(client, {"epoch": epoch, "seq": numbers(before)[-1]})
    assert resumed == after[len(before) :]
    assert resumed[0]["name"] == ("stop" if number == signal.SIGTERM else "restart")


def test_readers_deep_in_history_are_told_of_an_unload_and_of_nothing_worse(start):
    running = start()
    client = running.client()
    fill(client, 1000)
    for _ in range(3):
        journals = [client.stream("resource.journal") for _ in range(20)]
        client.rpc("module.reload", {"name": "resource"})
        for journal in journals:
            with refused(errno.ENOSYS, "resource was unloaded|is closed"):
                list(journal)
    assert running.stderr == ""
