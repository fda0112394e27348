"""The reference and the man pages, as they are made now. The committed copies are not compared."""

import shutil

import pytest

from fluxres.cli.commands import Command
from scripts.reference import commands, config, rpcs
from tests.instance import run


def test_every_flag_is_in_the_reference_and_in_its_man_page():
    sections = {part.partition("\n")[0]: part for part in commands.markdown().split("## ")}
    pages = dict(commands.man_pages())
    for name, entry in commands.entries():
        if isinstance(entry, Command):
            page = pages[f"{name.replace(' ', '-')}.1"].replace(r"\-", "-")
            for action in entry.load(name)[0].flags.values():
                if action.dest != "help" and action.help != "==SUPPRESS==":
                    assert action.option_strings[0] in sections[name]
                    assert all(flag in page for flag in action.option_strings)


def test_every_config_key_says_what_it_means():
    tables = dict(config.tables())
    assert [
        (header, k.name) for header, keys in tables.items() for k in keys if not k.meaning
    ] == []
    assert "acquire" in [key.name for key in tables["[pools.NAME.provider]"]]
    assert '| `hosts` | `"n[0-15]"` |' in config.markdown()


def test_a_request_has_its_keys_its_response_and_who_may_send_it():
    sections = {part.partition("\n")[0]: part for part in rpcs.markdown().split("### ")}
    drain = sections["`resource.drain`"]
    assert "| `targets` | string |" in drain and "| `deadline?` | number | From now" in drain
    assert "Response: [Done](#resourcedone)." in drain and "guests" not in drain
    assert "| `seq` | integer |" in sections["resource.Done"]
    assert "A stream of" in sections["`resource.monitor`"] and "guests" in sections["`attr.get`"]


@pytest.mark.skipif(not shutil.which("groff"), reason="groff is not on PATH")
def test_groff_finds_no_fault_in_the_man_pages():
    text = "".join(page for _, page in [*commands.man_pages(), *config.man_pages()])
    result = run("groff", "-man", "-Tutf8", "-wall", "-Wbreak", "-P-cbou", input=text)
    assert result.stderr == "" and "fluxres resource drain 'n[1-2]' bad fan" in result.stdout
