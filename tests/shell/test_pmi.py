"""The PMI-1 wire protocol, as tasks written in bash speak it."""

import os

import pytest

from fluxres.shell.mpi.pmi import parse_request
from tests.shared import needs_flux
from tests.shell.mpis import lines

ASK = 'ask() { echo "cmd=$*" >&$PMI_FD; read -r -u $PMI_FD answer; }; '
INIT = "ask init pmi_version=1 pmi_subversion=1; "


def bash(script):
    return "bash", "-c", ASK + script


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        (b"  key=a   cmd=get more=1", {b"key": b"a", b"cmd": b"get", b"more": b"1"}),
        (b"cmd=put key=a value=b c=d ", {b"cmd": b"put", b"key": b"a", b"value": b"b c=d "}),
        (b"cmd=abort error_msg=a value=1", {b"cmd": b"abort", b"error_msg": b"a value=1"}),
    ],
)
def test_requests_are_parsed(line, fields):
    assert parse_request(line) == fields


@pytest.mark.parametrize("fanout", [1, 2, 16])
def test_what_each_task_puts_reaches_all_at_each_barrier(job, fanout):
    script = """for round in a b; do
        ask put key=$round$PMI_RANK value=$round of $PMI_RANK; ask barrier_in
        for ((i = 0; i < PMI_SIZE; i++)); do ask get key=$round$i; echo "${answer#*value=}"; done
    done; ask finalize"""
    result = job("-N4", "-n6", "-o", f"pmi-simple.exchange.k={fanout}", *bash(INIT + script))
    assert lines(result) == [f"{r} of {rank}" for r in "ab" for rank in range(6) for _ in range(6)]


def test_answers_and_refusals(job):
    answers = {
        "get key=PMI_process_mapping": "get_result rc=0 value=(vector,(0,1,2),(1,1,1))",
        "get key=absent": "get_result rc=4 msg=key_not_found",
        "get_universe_size": "universe_size rc=0 size=3",
        f"put key={'k' * 64} value=1": "put_result rc=4",
        f"put key=k value={'v' * 1025}": "put_result rc=6",
        "lookup_name service=a": "lookup_result rc=-1 msg=not_supported",
    }
    script = "".join(f'ask {request}; echo "${{answer#cmd=}}"; ' for request in answers)
    assert lines(job("-N2", "-n3", *bash(script))) == sorted([*answers.values()] * 3)


@pytest.mark.parametrize(
    ("last_task", "status", "note"),
    [
        (INIT + "kill -SEGV $$", 139, "task 1 on n1 was killed by signal 11"),
        (INIT + "exit 0", 1, "task 1 on n1 left without MPI_Finalize"),
        (INIT + "ask abort exitcode=256 error_msg=$'a\\e[2J'", 1, "with 256: a [2J"),
        ("exit 3", 3, "task 1 on n1 exited with 3 before MPI_Init"),
        ("ask dance", 1, "task 1 sent a PMI request that is unknown"),
        ("head -c 9999 /dev/zero >&$PMI_FD; sleep 1000", 1, "PMI request of over 4096 bytes"),
    ],
)
def test_nobody_waits_for_ever_for_a_task(job, last_task, status, note):
    result = job("-N2", *bash(f"if ((PMI_RANK)); then {last_task}; else {INIT} ask barrier_in; fi"))
    assert result.returncode == status and note in result.stderr


def test_a_task_that_has_finalized_fails_alone(job):
    script = "ask barrier_in; ask finalize; ((PMI_RANK)) && exit 2; sleep 0.3; echo on"
    result = job("-N2", *bash(INIT + script))
    assert (result.returncode, result.stdout) == (2, "on\n")


@pytest.mark.parametrize(
    ("flags", "offered"),
    [
        ("-n1", "-"),
        ("-n2 -o pmi=off", "-"),
        ("-n1 -o pmi=simple", "1-x"),
        ("-n2 -o mpi=none", "1-"),
    ],
)
def test_what_is_offered(job, flags, offered):
    result = job(*flags.split(), "sh", "-c", "echo ${PMI_FD:+1}-${PMIX_RANK:+x}")
    assert set(lines(result)) == {offered}


def test_a_stranger_at_the_port_of_pmix_is_ignored_and_nothing_is_left(job):
    script = "echo hello >/dev/tcp/127.0.0.1/${PMIX_SERVER_URI4##*:}; echo $PMIX_SERVER_TMPDIR"
    folders = lines(job("-n2", "bash", "-c", script, env={"FLUXRES_LIBPMIX": "/absent"}))
    assert len(folders) == 2 and not any(map(os.path.exists, folders))


@pytest.mark.parametrize("program", ["fluxres", pytest.param("flux", marks=needs_flux)])
def test_an_instance_starts_as_a_job(job, program):
    assert lines(job("-N3", program, "start", program, "getattr", "size")) == ["3"]
