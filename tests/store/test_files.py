"""A state folder as admins treat it: shared, copied, restored and emptied."""

import contextlib
import os
import shutil
import stat
import time

import pytest

from fluxres.store.backup import copy_store
from fluxres.store.tables import Batch, Tables
from tests.instance import PATIENCE_S, fluxres
from tests.modules.resource.queries import configured, order, reasons

SITE = (*configured("n0"), "--conf", "pools.lic.size=1")


def write(path, seq):
    """Returns the open store, as a crash would leave it."""
    (tables := Tables(str(path))).load()
    tables.commit(Batch([(seq, 1.0, "note", "{}", None, None)]))
    return tables


def load(path):
    with contextlib.closing(Tables(str(path))) as tables:
        return tables.load()


def shared_files(folder):
    modes = {path.name: path.stat().st_mode for path in folder.iterdir()}
    return {name for name, mode in modes.items() if stat.S_ISREG(mode) and mode & 0o077}


@pytest.fixture
def open_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def test_all_that_is_stored_is_private_and_old_files_become_so(instance, tmp_path, open_umask):
    (state := tmp_path / "state").mkdir(0o755)
    with instance(*SITE, "--statedir", state, cwd=tmp_path) as running:
        running.cli("run", "--pool", "lic", "true")
        running.cli("resource", "history", "n0")
        running.cli("store", "backup", tmp_path / "backup")
        names = {path.name for path in state.iterdir()}
        assert {"jobs.sqlite-wal", "pool.sqlite-shm", "history.sqlite.lock"} <= names
        assert not shared_files(state)
    fluxres("store", "recover", state)
    assert not shared_files(tmp_path / "backup") | shared_files(tmp_path / "state.recovered")
    for path in state.iterdir():
        if ".stamp-" not in path.name:
            path.chmod(0o644)
    instance(*SITE, "--statedir", state)
    assert not shared_files(state)


def test_a_removed_store_starts_empty_whatever_a_crash_left(instance, tmp_path):
    running = instance(*SITE, "--statedir", tmp_path)
    order(running.client(), "drain", "0", "old")
    running.kill(0)
    running.process.wait(PATIENCE_S)
    assert (tmp_path / "resource.sqlite-wal").stat().st_size
    (tmp_path / "resource.sqlite").unlink()
    assert reasons(instance(*SITE, "--statedir", tmp_path).client()) == {}


def test_a_backup_put_back_after_a_crash_ignores_the_log_that_the_crash_left(tmp_path):
    with contextlib.closing(write(path := tmp_path / "log", 1)) as tables:
        copy_store(str(path), str(tmp_path / "backup"))
        tables.commit(Batch([(2, 1.0, "note", "{}", None, None)]))
        wal = (tmp_path / "log-wal").read_bytes()
    (tmp_path / "log-wal").write_bytes(wal)
    shutil.copyfile(tmp_path / "backup", path)
    stored = load(path)
    assert [row[0] for row in stored.events] == [1] and stored.is_restored


def replace_folder(copy, state):
    shutil.rmtree(state)
    shutil.copytree(copy, state)


@pytest.mark.parametrize(
    "restore",
    [
        replace_folder,
        lambda copy, state: shutil.copytree(copy, state, dirs_exist_ok=True),
        lambda copy, state: shutil.copyfile(copy / "log", state / "log"),
    ],
    ids=["the folder", "over the folder", "over the file"],
)
def test_a_plain_copy_is_known_as_one_until_it_is_written(tmp_path, restore):
    (state := tmp_path / "state").mkdir()
    write(state / "log", 1).close()
    shutil.copytree(state, tmp_path / "copy")
    write(state / "log", 2).close()
    original = load(state / "log")
    restore(tmp_path / "copy", state)
    assert not original.is_restored
    assert load(state / "log").is_restored and load(state / "log").is_restored
    write(state / "log", 3).close()
    state.rename(tmp_path / "renamed")
    stored = load(tmp_path / "renamed" / "log")
    assert not stored.is_restored and stored.meta.epoch != original.meta.epoch


@pytest.mark.parametrize("how", ["backup", "copy", "recover"])
def test_no_number_is_given_twice_after_a_restore(instance, tmp_path, how):
    def numbers(folder):
        with instance(*SITE, "--statedir", folder) as running:
            client, start = running.client(), time.time() + 3600
            window = {"targets": "0", "start": start, "end": start + 1}
            added = client.rpc("resource.maintenance-add", window)
            with client.stream("pool.acquire", {"pools": {"lic": 1}}) as lease:
                key = lease.next(PATIENCE_S)["key"]
                fence = lease.next(PATIENCE_S)["fence"]
            client.rpc("pool.release", {"key": key})  # Or the next start waits out its ttl.
            return client.rpc("resource.status")["epoch"], added["seq"], added["id"], fence

    state, saved = tmp_path / "state", tmp_path / "saved"
    first = numbers(state)
    if how == "copy":
        shutil.copytree(state, saved)
    elif how == "backup":
        fluxres("store", "backup", "--statedir", state, saved)
    else:
        fluxres("store", "recover", state, "--to", saved)
    lost = numbers(state)
    assert (lost[0], lost[2]) == (first[0], 2)
    epoch, *restored = numbers(saved)
    assert epoch != lost[0] and all(new > old for new, old in zip(restored, lost[1:], strict=True))
