#!/bin/bash
test_description='A faulty client gets an error or is dropped, and nobody else notices'
. "$(dirname "$0")/lib.sh"

misbehave() {
	PYTHONPATH=$ROOT on_rank "$1" python "$SHARNESS_TEST_DIRECTORY/misbehave.py" "$2"
}

open_requests() {
	fluxres module list --json --rank "$1" | jq '.[] | select(.name == "resource").requests'
}

test_expect_success 'a subscriber listens on the leaf of a chain' '
	start_instance --size 3 --fanout 1 && fluxres resource info &&
	on_rank 2 in_background fluxres resource monitor >monitor &&
	wait_for grep "up 0-2" monitor && BEFORE=$(open_requests 0)
'

while read -r fault outcome; do
	test_expect_success "$fault: $outcome" '
		prints $outcome misbehave 0 $fault && prints $outcome misbehave 2 $fault
	'
done <<'END'
not-a-frame dropped
bad-header dropped
oversized dropped
not-json EPROTO
wrong-type EPROTO
stray-response served
END

test_expect_success 'the log says why a client was dropped' '
	fluxres dmesg >log &&
	grep "dropped the client .*magic number" log && grep "dropped the client .*the limit is" log
'

test_expect_success 'a client that leaves in mid-frame or mid-stream leaves no request open' '
	misbehave 2 half-a-frame && misbehave 0 leave-mid-stream && misbehave 2 leave-mid-stream &&
	wait_for prints $BEFORE open_requests 0
'

test_expect_success 'the subscriber noticed none of it' '
	fluxres resource drain 1 && wait_for grep "down 1 (drained" monitor &&
	test "$(wc -l <monitor)" = 2 &&
	stop_instance && test_must_be_empty start.err
'

test_done
