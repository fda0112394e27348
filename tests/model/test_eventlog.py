import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluxres.model.errors import InputError
from fluxres.model.eventlog import Event

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
events = st.builds(
    Event, st.floats(1e-6, 1e10), st.text(), st.dictionaries(st.text(), values, max_size=3)
)


@pytest.mark.parametrize(
    ("line", "event"),
    [
        ('{"timestamp":1552593348.093541,"name":"free"}', Event(1552593348.093541, "free", {})),
        (
            '{"timestamp":1552593348.090927,"name":"finish","context":{"status":0}}',
            Event(1552593348.090927, "finish", {"status": 0}),
        ),
    ],
)
def test_rfc_18_examples(line, event):
    assert Event.decode(line) == Event.decode(line + "\r\n") == event
    assert event.encode() == line


@given(events)
def test_an_event_is_one_line_that_reads_back(event):
    (line,) = event.encode().splitlines()
    assert Event.decode(line) == event == Event.from_json(event.to_json())


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("", "one line of JSON"),
        ('{"timestamp":1,"name":"a",context:{}}', "one line of JSON.* column 27"),
        pytest.param("[" * 100_000, "one line of JSON", id="deep nesting"),
        ("[]", "a JSON object"),
        ('{"name":"a"}', "timestamp"),
        ('{"timestamp":0,"name":"a"}', "timestamp"),
        ('{"timestamp":true,"name":"a"}', "timestamp"),
        ('{"timestamp":"1","name":"a"}', "timestamp"),
        pytest.param(f'{{"timestamp":{10**400},"name":"a"}}', "timestamp", id="past a float"),
        ('{"timestamp":1}', "name"),
        ('{"timestamp":1,"name":"a","context":[]}', "context"),
        ('{"timestamp":1,"name":"a","context":{"x":NaN}}', "NaN is not a finite number"),
        ('{"timestamp":1,"name":"a","context":{"x":1e999}}', "1e999 is not a finite number"),
    ],
)
def test_a_fault_is_named(line, fault):
    with pytest.raises(InputError, match=fault):
        Event.decode(line)
