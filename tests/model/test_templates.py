import pytest

from fluxres.model import InputError
from fluxres.model.templates import check_path, id_values, render, values_in, with_array_id

VALUES = id_values(59) | {"cc": 7, "item": "{cc} %j", "name": "solve", "task.id": 3}
VALUES["array.id"] = 53


@pytest.mark.parametrize(
    ("template", "path"),
    [
        ("out.{id}", "out.59"),
        ("out.{{id}}", "out.ƒ22"),
        ("{{jobid.dec}}-{{id.hex}}-{{id.dothex}}", "59-0x3b-0000.0000.0000.003b"),
        ("%x-%A_%a.%j", "solve-53_7.59"),
        ("%4j.%9x", "0059.solve"),
        ("{{taskid}}.%t", "3.3"),
        ("100%%j 5%.out", "100%j 5%.out"),
        ("{}.{cc}", "{cc} %j.7"),
    ],
)
def test_tags_in_a_path_are_replaced_once(template, path):
    assert render(check_path(template), VALUES, is_path=True) == path


def test_a_command_keeps_what_other_programs_read():
    text = "date +%j; print(f'{id}'); {{.State}} {{other}} {print $1}"
    assert render(text + " {cc} {{name}}", VALUES) == text + " 7 solve"
    assert render("find -exec rm {} ; {cc}", {}) == "find -exec rm {} ; {cc}"


@pytest.mark.parametrize("path", ["{{nope}}", "{jobid}", "out.%q", "{{ id }}", "{{id.roman}}"])
def test_an_unknown_tag_in_a_path_is_refused(path):
    with pytest.raises(InputError, match="unknown tag"):
        check_path(path)


@pytest.mark.parametrize(
    "path", ["/dev/stdout", "//dev/./stderr", "/dev/fd/63", "/proc/self/fd/1", "/dev/tty"]
)
def test_the_submitters_own_streams_are_refused(path):
    with pytest.raises(InputError, match="a stream of your command"):
        check_path(path)


def test_the_values_that_a_path_uses_are_listed():
    assert values_in("%j/{cc}.{{node.name}}%%t", is_path=True) == {"id.dec", "cc", "node.name"}


def test_an_id_has_the_forms_of_rfc_19():
    forms = id_values(6731191091817518)
    assert (str(forms["id.f58"]), str(forms["id.dothex"])) == ("ƒuZZybuNNy", "0017.e9fb.8df1.6c2e")


def test_an_arrays_id_is_filled_in_alone():
    assert with_array_id("%3A.%%A.%j.{{array.id}}", 5, is_path=True) == "005.%%A.%j.5"
    assert with_array_id("date +%A", 5, is_path=False) == "date +%A"
