"""A shutdown ends every stream cleanly, also one that has not answered yet."""

import pytest

from fluxres.broker.module import stream
from fluxres.modules.resource.service import ResourceModule
from tests.broker.sample import WITH_SAMPLE
from tests.instance import error_line


def _ends_at_once(method):
    async def handler(self, request):
        return
        yield

    return stream(method)(handler)


class Ending(ResourceModule):
    history, report, status_at, pools = map(
        _ends_at_once, ["history", "report", "status-at", "pools"]
    )


@pytest.fixture(scope="module")
def ending(module_instance, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rc")
    table = f'[[modules]]\nname = "resource"\nclass = "{__name__}:Ending"\n'
    (folder / "ending.toml").write_text(table)
    return module_instance(env=WITH_SAMPLE | {"FLUXRES_RC_PATH": str(folder)})


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("history 0", "shut down before it could answer"),
        ("report", "shut down before it could answer"),
        ("status --at now", "shut down before it could answer"),
        ("drain board", "no host board"),
    ],
)
def test_a_question_without_an_answer_fails_in_one_line(ending, line, text):
    assert text in error_line(ending.cli("resource", *line.split(), check=False))
