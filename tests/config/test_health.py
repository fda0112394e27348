import pytest

from fluxres.config.health import Health, read_health
from fluxres.config.table import load_config
from fluxres.model.errors import InputError
from tests.instance import fluxres

CHECK = 'health.command=["true"]'


def read(*settings):
    return read_health(load_config(None, settings))


def test_only_the_command_is_needed():
    assert (read(), read(CHECK)) == (None, Health(("true",), 300, 60, 0, 25, 3, 86400))


def test_every_key():
    keys = ["period=2", "timeout=1.5m", "max-drained=2.5 %", "max-flaps=0", "flap-window=1h"]
    assert read(CHECK, *(f"health.{k}" for k in keys)) == Health(("true",), 2, 90, 0, 2.5, 0, 3600)
    assert read(CHECK, "health.max-drained=7").cap(1000) == 7


def test_a_relative_program_is_found_beside_the_file(tmp_path):
    (tmp_path / "site-check").touch()
    (tmp_path / "health.toml").write_text('[health]\ncommand = ["./site-check", "./x"]')
    assert read_health(load_config(str(tmp_path), [])).command == (f"{tmp_path}/site-check", "./x")


@pytest.mark.parametrize(
    ("setting", "fault"),
    [
        ("command=nhc -a", "expected an array of the program and its arguments, such as"),
        ("command=[]", "it names no program"),
        ('command=["nhc", 30]', "expected a string"),
        ('command=["a\\u0000"]', "use no NUL"),
        ("period=0", "use 10ms to 30d"),
        ("period=-1", "out of range"),
        ("timeout=inf", "finite"),
        ("timeout=2 months", "bad duration"),
        ("max-drained=0", "is no cap"),
        ("max-drained=101%", "is no cap"),
        ("max-drained=0.5", "a number of nodes, or a share"),
        ("max-flaps=-1", "out of range"),
        ("interval=5m", "unknown key 'interval'"),
    ],
)
def test_a_fault_names_its_setting(setting, fault):
    with pytest.raises(InputError, match=f"^--conf health.*{fault}"):
        read(CHECK, f"health.{setting}")


def test_a_table_without_a_command_is_refused():
    with pytest.raises(InputError, match=r"health\.command: it names no program"):
        read("health.period=5m")


def test_times_as_the_commands_take_them():
    health = read(CHECK, "health.period=1h30m", "health.timeout=5 Min", "health.flap-window=2w")
    assert (health.period_s, health.timeout_s, health.flap_window_s) == (5400, 300, 14 * 86400)


@pytest.mark.parametrize(
    ("program", "mend"),
    [("/bin/true -x", "each word as a string"), ("/nonexistent", "check its name"), ("true", "")],
)
def test_a_program_that_is_not_here_gets_a_warning(tmp_path, program, mend):
    (path := tmp_path / "site.toml").write_text(f'[health]\ncommand = ["{program}"]')
    said = fluxres("config", "check", str(path)).stderr
    assert mend in said and ("is no program here" in said) == bool(mend)
