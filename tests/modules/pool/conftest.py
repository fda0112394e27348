from tests.modules.jobs.conftest import gate  # noqa: F401
