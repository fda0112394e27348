"""Formats, queues and colors of `fluxres resource`, on saved responses."""

import json

import pytest

from tests.instance import error_line, fluxres

QUEUES = {
    "every": {},
    "batch": {"requires": ["batch"]},
    "debug": {"requires": ["debug"]},
    "rush": {"parent": "batch"},
}


def r_of(ranks, hosts, cores="0-3", **properties):
    r_lite = [{"rank": ranks, "children": {"core": cores}}]
    execution = {"R_lite": r_lite, "nodelist": [hosts], "properties": properties}
    return {"version": 1, "execution": execution}


R = r_of("0-3", "n[3,2,1,0]", batch="0-1", debug="2-3", fast="1-2")
SCHEDULED = {"all": R, "allocated": r_of("0", "n3", cores="0"), "down": None}
STATUS = {
    "R": R,
    "online": "0-2",
    "offline": "3",
    "torpid": "0",
    "drain": {
        "0": {"timestamp": 1e9, "reason": "fan"},
        "1": {"timestamp": 2e9, "reason": "fan"},
        "3": {"timestamp": 1e9, "reason": "two\nlines\033[2J"},
    },
}


@pytest.fixture
def resource(tmp_path):
    (config := tmp_path / "config.json").write_text(json.dumps({"queues": QUEUES}))
    folders = {"XDG_CONFIG_HOME": str(tmp_path / "own"), "XDG_CONFIG_DIRS": str(tmp_path / "site")}

    def resource(*words, saved=None, check=True, **env):
        saved = saved or json.dumps(STATUS if words[0] == "status" else SCHEDULED)
        words += ("--from-stdin", "--config-file", config)
        result = fluxres("resource", *words, input=saved, env=folders | env, check=check)
        return result.stdout.splitlines() if check else error_line(result)

    return resource


@pytest.fixture
def prefer(tmp_path):
    def prefer(whose, text, kind="toml"):
        (folder := tmp_path / whose / "flux").mkdir(parents=True, exist_ok=True)
        (folder / f"flux-resource.{kind}").write_text(text)

    return prefer


def test_a_queue_of_the_nodes_without_a_property_is_named(resource, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"queues": {"slow": {"requires": ["^fast"]}}}))
    assert resource("list", "-s", "all", "-no", "{queue} {nodelist}") == ["slow n[3,0]", " n[2,1]"]


def test_the_default_list_shows_queues_and_other_properties(resource):
    assert resource("list") == [
        "     STATE QUEUE       PROPERTIES NNODES NCORES NGPUS NODELIST",
        "      free every,batch                 1      3     0 n3",
        "      free every,batch fast            1      4     0 n2",
        "      free every,debug fast            1      4     0 n1",
        "      free every,debug                 1      4     0 n0",
        " allocated every,batch                 1      1     0 n3",
        "      down every                       0      0     0 ",
        "      down batch                       0      0     0 ",
        "      down debug                       0      0     0 ",
    ]


@pytest.mark.parametrize(
    ("words", "text", "lines"),
    [
        ("list", "{properties}", ["batch,debug,fast"]),
        ("list", "{ncores} {rlist}", ["16 rank[0-3]/core[0-3]"]),
        ("list -s free", "{propertiesx} {ranks}", [" 0,3", "fast 1-2"]),
        ("list -s all -q rush", "{queue} {nodelist}", ["rush n[3,2]"]),
        ("list -s all -q batch -q debug -i 1-2", "{queue} {ranks}", ["batch 1", "debug 2"]),
        ("list -i 1", "{state} {nnodes}", ["free 1"]),
        ("list -i 1 --no-skip-empty -s down", "{state} {nnodes}", ["down 0"]),
        ("status", "{state} {nodelist}", ["avail n1", "drained n[2-3]", "drained* n0"]),
        ("status -s drain", "{reason} {ranks}", ["fan 0-1", r"two\nlines\x1b[2J 3"]),
        ("status -s drained,online", "sort:-timestamp {timestamp:.0e}", ["2e+09", "1e+09"]),
        ("status -s torpid", "{ranks} {up.ascii} {status}", ["0 y online"]),
        ("status -s exclude,offline", "{state} {nnodes}", ["exclude* 0"]),
        ("status -s exclude --skip-empty", "{state}", []),
        ("status -q debug -i 0,3", "{statex} {ranks}", ["drained 3"]),
    ],
)
def test_lines_merge_where_the_format_cannot_tell_them_apart(resource, words, text, lines):
    assert resource(*words.split(), "-no", text) == lines


def test_all_states_are_those_that_flux_has(resource):
    states = resource("status", "-s", "all,online", "-no", "{state}")
    assert " ".join(states) == "avail exclude allocated torpid housekeeping draining drained"


def test_color_is_for_a_terminal_or_on_request(resource):
    assert resource("status", "-n", "-i2") == ["       avail ✔      1 n1"]
    assert resource("status", "-n", "-i2", "-L", NO_COLOR="1") == [
        "       avail \033[01;32m ✔\033[0;0m      1 n1"
    ]


def test_info_and_r_take_a_queue(resource):
    assert resource("info", "-q", "batch", "-s", "free") == ["2 Nodes, 7 Cores, 0 GPUs"]
    assert resource("info", "-i", "0", "-s", "down") == []
    assert json.loads(*resource("R", "-q", "debug"))["execution"]["nodelist"] == ["n[1,0]"]


def test_an_r_without_host_names_is_shown_without(resource):
    saved = json.dumps({"all": {"version": 1, "execution": {"R_lite": R["execution"]["R_lite"]}}})
    assert resource("list", "-no", "{nnodes}:{nodelist}", saved=saved) == ["4:"]
    assert "nodelist" not in json.loads(*resource("R", saved=saved))["execution"]


def test_many_properties_and_scattered_nodes(resource):
    every = r_of("0-16383", "n[0-16383]", **{f"p{i}": f"{i}-{i + 99}" for i in range(100)})
    down = ",".join(map(str, range(0, 16380, 10)))
    saved = json.dumps({"all": every, "down": r_of(down, f"n[{down}]")})
    lines = resource("list", "-s", "down", "-no", "{nnodes} {properties}", saved=saved)
    assert len(lines) == 21 and sum(int(line.split()[0]) for line in lines) == 1638


def test_named_formats_come_from_the_sites_and_the_users_files(resource, prefer):
    site = {"formats": {"a": {"format": "site"}, "b": {"format": "{ncores}"}}}
    prefer("site", json.dumps({"list": site | {"hidden-queues": ["every"]}}), "json")
    prefer("own", 'list.formats.a = { format = "{queue}", description = "Mine" }')
    assert resource("list", "-no", "a") == ["batch,debug"]
    assert resource("list", "-n", FLUX_RESOURCE_LIST_FORMAT_DEFAULT="b") == ["16"]
    assert resource("list", "-n", FLUX_RESOURCE_LIST_FORMAT_DEFAULT="{nnodes}") == ["4"]
    assert resource("list", "-o", "help")[-2:] == ["  a            Mine", "  b           "]
    assert resource("list", "-o", "get-config=b") == ["[list.formats.b]", 'format = "{ncores}"']
    assert "no format 'a'" in resource("status", "-o", "a", check=False)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[list", "Expected ']'"),
        ("[lists]", "lists: no such table"),
        ("status.hidden-queues = []", "status.hidden-queues: no such key"),
        ('list.hidden-queues = "a"', "list.hidden-queues: expected"),
        ('list.formats.default.format = "{state}"', "built in"),
        ("[drain.formats.a]", "'format' is missing"),
    ],
)
def test_a_fault_in_a_file_of_formats_names_the_file(resource, prefer, text, problem):
    prefer("own", text)
    line = resource("list", check=False)
    assert "flux-resource.toml: " in line and problem in line


@pytest.mark.parametrize(
    ("words", "saved", "problem"),
    [
        ("list -q nope", None, "nope: no such queue: use one of every, batch"),
        ("status -s nope", None, "valid states: avail,"),
        ("list --tree", None, "leave out --from-stdin"),
        ("list", "[", "stdin: give one JSON object"),
        ("info", "{}", "'all' is missing"),
        ("status", '{"drain": {"0": {}}}', "drain.0: the key 'timestamp' is missing"),
        ("status", '{"online": 0}', "online: expected"),
    ],
)
def test_bad_input_is_one_line(resource, words, saved, problem):
    assert problem in resource(*words.split(), saved=saved, check=False)
