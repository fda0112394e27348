"""How files, folders and --conf become one table."""

import pytest

from fluxres.config.jobs import job_settings
from fluxres.config.site import load_site
from fluxres.config.table import load_config
from fluxres.model.errors import InputError
from tests.config.files import entry, r_of, site_of, write
from tests.model.graph.samples import site

SAVED = {
    "BOM": lambda data: b"\xef\xbb\xbf" + data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n") + b"\n\t\n",
}


def test_a_folder_is_read_in_order_of_name():
    write("conf/20.toml", '[resource]\nexclude = "b"\n' + entry("b,a", memory="2G"))
    write("conf/10.toml", '[resource]\nexclude = "a"\n' + entry("a", cores="0", memory="1G"))
    for other in ("conf/notes.txt", "conf/.30.toml", "conf/20.toml~"):
        write(other, "not TOML")
    found = load_site("conf")
    assert (str(found.nodes.hosts), str(found.excluded)) == ("a,b", "1")
    assert found.merged.given.memory_bytes == 2**32


def test_a_setting_replaces_one_key():
    text = '[resource.verify]\ncore = "ignore"\ngpu = "ignore"\n' + entry("a", cores="0")
    found = site_of(text, "resource.verify.gpu=strict", 'resource.config=[{hosts="b",cores="0"}]')
    assert found.verify[:2] == ("ignore", "strict")
    assert str(found.nodes.hosts) == "b"


@pytest.mark.parametrize("text", ["0", "0-1", "[0]", "[0,2]", "n[0-1]", "1e3", "true", "a=b"])
def test_a_setting_for_a_text_key_needs_no_quotes(text):
    for typed in (text, f'"{text}"'):
        assert load_config(None, [f"resource.exclude={typed}"]).get("resource.exclude") == text


def test_a_relative_path_starts_here_or_else_beside_the_file():
    write("conf/site.toml", '[resource]\npath = "R"')
    write("conf/R", r_of("0", "beside", core="0"))
    assert str(load_site("conf").nodes.hosts) == "beside"
    write("R", r_of("0", "beside", core="0"))
    assert str(load_site("conf").nodes.hosts) == "beside"
    write("R", r_of("0", "here", core="0"))
    assert str(load_site(None, ["resource.path=R"]).nodes.hosts) == "here"


def test_what_only_flux_uses_is_ignored_with_a_warning():
    text = "[kvs]\ngc-threshold = 1\n[tbon]\nzmqdebug = 1\n[resource]\njournal-max = 1"
    assert site_of(text).warnings == ["ignoring Flux's [kvs], tbon.zmqdebug, resource.journal-max"]


@pytest.mark.parametrize(
    ("setting", "meant"),
    [
        ("policy.access.allow-users=['root']", "allow-user"),
        ("policy.limit.duration=1h", "limits"),
        ("queues.a.policy.limits.duraton=1h", "duration"),
        ("queues.a.Requires=['x']", "requires"),
        ("job-manager.prologue.per-rank=true", "prolog"),
        ("job-manager.prolog.per_rank=true", "per-rank"),
        ("exec.kill_timeout=1s", "kill-timeout"),
    ],
)
def test_a_misspelled_key_is_not_taken_for_one_of_fluxs(setting, meant):
    with pytest.raises(InputError, match=f"unknown key .*did you mean '{meant}'"):
        load_site(None, [setting])


def test_fluxs_keys_that_resemble_ours_are_not_misspellings():
    keys = "exec.max-kill-timeout", "job-manager.perilog.x"
    [warning] = load_site(None, [f"{key}=1" for key in keys]).warnings
    assert warning.startswith("ignoring Flux's exec.max-kill-timeout")


@pytest.mark.parametrize(
    ("text", "mode", "said"),
    [
        (b"#!/bin/sh\n", 0o755, []),
        (b"#!/bin/sh\n", 0o644, ["is no program here"]),
        (b"#!/bin/sh\r\n", 0o755, ["CRLF"]),
        (b"\xef\xbb\xbf#!/bin/sh\n", 0o755, ["byte order mark"]),
    ],
)
def test_a_prolog_that_cannot_run_gets_a_warning(tmp_path, text, mode, said):
    (tmp_path / "prolog").write_bytes(text)
    (tmp_path / "prolog").chmod(mode)
    warnings = site_of('job-manager.prolog.command = ["./prolog"]').warnings
    assert len(warnings) == len(said) and all(map(str.__contains__, warnings, said))


def test_the_job_managers_keys_are_read_and_the_rest_of_their_tables_named():
    found = site_of(
        '[job-manager]\ninactive-age-limit = "2d"\ninactive-num-limit = 5\nplugins = []\n'
        '[exec]\nkill-timeout = "1m"\nservice = "sdexec"'
    )
    assert job_settings(found.config)[:3] == (5, 2 * 86400, 60)
    assert found.warnings == ["ignoring Flux's exec.service, job-manager.plugins"]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("job-manager.inactive-age-limit=90", "90d"),
        ("job-manager.inactive-num-limit=-1", "inactive-num-limit"),
        ("exec.kill-timeout=2h", "1h or less"),
    ],
)
def test_a_bad_key_of_the_job_manager_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        load_site(None, [setting])


def test_an_empty_file_earns_a_warning():
    assert site_of("# nothing\n").warnings == ["site.toml sets nothing"]


def test_many_dots_in_a_string_are_no_nesting():
    hosts = ",".join(f"n{i}.a.example.org" for i in range(500))
    text = f'# {"." * 2000}\n[[resource.config]]\nhosts = """\n{hosts}\n"""'
    assert len(site_of(text).nodes.hosts) == 500


@pytest.mark.parametrize("change", SAVED.values(), ids=SAVED)
def test_files_read_the_same_however_they_were_saved(change, tmp_path):
    write("R", r_of("0-1", "n[3,9]", core="0-1"))
    write("graph", site().document)
    clean = site_of('[resource]\npath = "R"\njgf = "graph"\n' + entry("n0", memory="1G"))
    for name in ("R", "graph", "site.toml"):
        write(name, change((tmp_path / name).read_bytes()))
    assert load_site("site.toml")._replace(again=clean.again) == clean


def test_scheduling_may_be_a_graph_or_a_schedulers_own_data():
    write("R", r_of("0", "n1", core="0") | {"scheduling": {"from": "R"}})
    write("own", {"from": "file"})
    write("graph", site().document)
    found = load_site(None, ["resource.path=R", "resource.scheduling=own"])
    assert (found.merged.given.scheduling, found.graph) == ({"from": "file"}, None)
    found = load_site(None, ["resource.path=R", "resource.scheduling=graph"])
    assert str(found.graph.hosts) == "n[0-3]"


@pytest.mark.parametrize(("keys", "nnodes"), [("", 1), ("scheduling", 2), ("scheduling jgf", 3)])
def test_which_graph_counts(keys, nnodes):
    write("path", r_of("0", "n0", core="0") | {"scheduling": site(1, 1).document})
    write("scheduling", site(1, 2).document)
    write("jgf", site(1, 3).document)
    found = load_site(None, [f"resource.{key}={key}" for key in ["path", *keys.split()]])
    assert len(found.graph.hosts) == len(found.nodes.hosts) == nnodes


def test_a_setting_does_not_hide_which_file_its_neighbours_came_from(tmp_path):
    (tmp_path / "check").touch()
    (tmp_path / "site.toml").write_text('[resource.verify]\ncore = "strict"')
    config = load_config(str(tmp_path / "site.toml"), ["resource.verify.gpu=ignore"])
    assert config.locate("resource.verify.core", "check") == str(tmp_path / "check")
    assert str(config.fault("resource.verify.gpu", "bad")).startswith("--conf ")
