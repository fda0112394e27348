import signal

from tests.cluster.system import await_up, on, timing
from tests.imp.service import RootService, needs_root_service
from tests.instance import wait_for
from tests.modules.job_manager.work import ended, submit
from tests.modules.resource.queries import reasons


@needs_root_service
def test_the_root_service_runs_a_prolog_once_though_rank_0_dies(system, gate):
    config = '[run.prolog]\npath = "{folder}/prolog"\nallowed-users = ["root"]'
    with RootService(config) as service:
        service.script("prolog", f"echo $FLUX_JOB_USERID >{service.folder}/user; {gate.script}")
        site = system(
            2, f'exec.imp-socket = "{service.socket}"\njob-manager.prolog.per-rank = true'
        )
        job = submit(site.boot().client(), **on(1))
        gate.await_tasks()
        site.brokers[0].kill()
        site.start(0)
        await_up(admin := site.client(), "0-1")
        gate.open()
        assert ended(admin, job) == ("completed", "") and len(gate.pids) == 1
        assert (service.folder / "user").read_text() == "0\n"


def test_a_node_that_is_lost_under_a_job_is_drained_for_its_epilog(system, gate):
    epilog = 'job-manager.epilog = {command = ["true"], per-rank = true}'
    site = system(2, f"{epilog}\n{timing(1, 2)}").boot()
    job = submit(admin := site.client(), gate.script, **on(1))
    gate.await_tasks()
    site.brokers[1].kill(signal.SIGKILL)
    assert ended(admin, job)[0] == "failed"
    assert "epilog of job 1 did not finish: the node went offline" in str(
        wait_for(lambda: reasons(admin))
    )
