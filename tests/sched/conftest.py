from tests.modules.job_manager.conftest import gate  # noqa: F401
