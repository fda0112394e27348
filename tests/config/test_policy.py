import re

import pytest

from fluxres.config.policy import Limits, Sizes
from fluxres.config.unused import now_in_effect
from fluxres.model.errors import InputError
from tests.config.files import site_of


def test_a_queue_has_its_own_keys_over_its_parents_over_the_general_ones():
    site = site_of("""
        policy.limits = {duration = "4h", job-size.max = {nnodes = 8, ngpus = 4}, user.max-gpus = 2}
        policy.jobspec.defaults.system.queue = "Batch"
        queues.batch = {requires = ["b"], policy.limits.job-size.max.ngpus = -1}
        queues.long = {parent = "batch", policy.limits.duration = "0"}
        policy.jobspec.defaults.system.duration = "5h"
        users.root.limits.max-cores = 9
        resource.config = [{hosts = "n0", cores = "0", properties = ["b"]}]
    """)
    batch, long = site.policy.queue(""), site.policy.queue(" LONG ")
    assert (batch.max_duration_s, batch.most) == (4 * 3600, Sizes(8, -1, -1))
    assert (long.max_duration_s, long.most, long.requires) == (0, batch.most, ("b",))
    assert (batch.default_duration_s, long.default_duration_s) == (4 * 3600, 5 * 3600)
    assert site.policy.user(0).limits == Limits(cores=9, gpus=2)
    assert "queues.long.policy.limits.duration" in now_in_effect(site.config)
    assert not site.warnings and site.policy.weights is None


def test_a_property_that_no_node_has_gets_a_warning():
    site = site_of("""
        resource.config = [{hosts = "n0", cores = "0", properties = ["debug"]}]
        queues = {a.requires = ["debug", "^Debug"], b.parent = "a"}
        policy.keep-nodes.gpus.min-gpus = 1
    """)
    assert [warning.rpartition(": ")[0] for warning in site.warnings] == [
        "queues.a.requires: no node has the property 'Debug'",
        "policy.keep-nodes: no node has the property 'gpus'",
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("policy.jobspec.defaults.system.queue = 'a'", "there is no [queues.a]"),
        ("queues.a.parent = 'a'", "queues.a.parent: 'a' is no queue with nodes of its own"),
        ("queues.a.policy.limits.duration = 'soon'", "queues.a.policy.limits.duration: "),
        ("queues.a.requires = ['a|b']", "queues.a.requires: "),
        ("queues.'a b' = {}", "'a b' is no name"),
        ("policy.limits = 3", "policy.limits: expected a table"),
        ("policy.limits.job-size.max.ncores = -2", "out of range"),
        ("policy.limits.user.max-core = 1", "did you mean 'max-cores'"),
        ("policy.keep-nodes.gpu = {}", "add min-gpus or min-memory"),
        ("accounts.a.shares = 0", "accounts.a.shares: 0 is out of range"),
        ("priority.half-life = '0'", "priority.half-life: use a time that is over 0"),
    ],
)
def test_faults_name_their_key(text, said):
    with pytest.raises(InputError, match=re.escape(said)):
        site_of(text)


def test_a_user_who_has_left_is_only_a_warning():
    site = site_of("policy.access.allow-user = ['root', 'no-such-user', '4242']")
    assert site.policy.queue("").allowed.userids == {0, 4242}
    assert site.warnings == ["ignoring 'no-such-user' in policy.access: there is no such user"]
