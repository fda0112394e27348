from fluxres.config.table import load_config


def test_tables_that_have_a_reader_are_not_called_ignored():
    settings = ["queues.debug.requires=['a']", "sched-fluxion-qmanager.queue-policy=easy"]
    config = load_config(None, [*settings, "kvs.gc-threshold=1"])
    assert config.warnings == ["ignoring Flux's [kvs]"]
    assert config.get("sched-fluxion-qmanager.queue-policy") == "easy"
