"""Loading and removing modules, and a site's rc files."""

import errno
import json

import pytest

from tests.broker.sample import WITH_SAMPLE, open_requests
from tests.errors import refused
from tests.instance import error_line, fluxres, wait_for


def loaded(running, rank):
    return [
        m["name"] for m in json.loads(running.cli("module", "list", "--json", rank=rank).stdout)
    ]


@pytest.fixture
def drop_in(tmp_path):
    """Writes an rc file that is read after the sample module's. Returns the environment."""

    def write(*tables):
        (tmp_path / "60-site.toml").write_text("".join(f"[[modules]]\n{t}\n" for t in tables))
        return WITH_SAMPLE | {"FLUXRES_RC_PATH": f"{WITH_SAMPLE['FLUXRES_RC_PATH']}:{tmp_path}"}

    return write


def test_remove_load_and_reload_act_on_one_broker(instance):
    running = instance("--size", 2, env=WITH_SAMPLE)
    client = running.client(1)
    stream = client.stream("sample.count", {"n": 1, "then": "hang"})
    stream.next()
    running.cli("module", "remove", "sample", rank=1)
    with refused(errno.ENOSYS, "sample was unloaded"):
        stream.next()
    assert "sample" not in loaded(running, 1)
    assert client.rpc("sample.ping")["rank"] == 0
    running.cli("module", "load", "--rank", 1, "sample")
    assert len(list(client.stream("sample.count", {"n": 2}))) == 2
    assert json.loads(running.cli("module", "stats", "sample", rank=1).stdout) == {"produced": 2}
    running.cli("module", "reload", "sample", rank=1)
    assert client.rpc("sample.stats-get") == {"produced": 0}
    assert running.stderr == ""


def test_what_cannot_be_loaded_or_removed_is_explained(instance, drop_in):
    running = instance(env=drop_in('name="bad"\nclass="tests.broker.sample:Broken"\nload=false'))
    for verb, name, text in [
        ("load", "resource", "loaded already"),
        ("load", "nosuch", "no module 'nosuch'"),
        ("load", "bad", "no licence"),
        ("remove", "bad", "not loaded on rank 0"),
        ("reload", "nosuch", "not loaded on rank 0"),
    ]:
        assert text in error_line(running.cli("module", verb, name, check=False))


def test_a_bug_in_a_handler_fails_that_request_only(instance):
    running = instance("--size", 2, env=WITH_SAMPLE)
    client = running.client(1)
    with refused(errno.EIO, "fluxres dmesg"):
        client.rpc("sample.crash")
    assert open_requests(client, 1) == 0
    wait_for(lambda: "KeyError: 'missing'" in running.cli("dmesg").stdout)
    assert running.stderr == "fluxres: rank 1: sample.crash failed: KeyError('missing')\n"


def test_a_later_entry_overrides_an_earlier_on_its_ranks(instance, drop_in):
    running = instance("--size", 2, env=drop_in('name="sample"\nranks="1"\nload=false'))
    assert loaded(running, 0)[:2] == ["content", "resource"]
    assert loaded(running, 0)[-1] == "sample"
    assert "sample" not in loaded(running, 1)
    running.cli("module", "load", "sample", rank=1)
    assert running.client(1).rpc("sample.ping")["rank"] == 1


@pytest.mark.parametrize(
    ("table", "text"),
    [
        ('name="x"\nrank="0"', "60-site.toml: modules[0].rank: unknown key"),
        ('name="a.b"', "60-site.toml: modules[0].name"),
        ('name="x"\nranks="3-1"', "60-site.toml: modules[0].ranks"),
        ("name=", "60-site.toml"),
        ('name="x"', "no module 'x'"),
        ('name="x"\nclass="no.such:Class"', "cannot import module x"),
        ('name="x"\nclass="json:loads"', "must be a subclass of Module"),
        ('name="x"\nclass="tests.broker.sample:Broken"\nranks="1"', "rank 1: module x failed"),
    ],
)
def test_a_bad_rc_file_stops_the_start_with_one_line(drop_in, table, text):
    result = fluxres("start", "--size", 2, "true", env=drop_in(table), check=False)
    assert text in error_line(result)
