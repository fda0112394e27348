#!/bin/bash
test_description='However start ends, no process and no socket stays behind'
. "$(dirname "$0")/lib.sh"

TREE="--size 7 --fanout 2"
on_terminal() { python "$SHARNESS_TEST_DIRECTORY/on-terminal.py" "$@"; }

# `note` writes down the instance's folder, and every process from its start down.
cat >note <<'END'
#!/bin/bash
family() { echo $1; for child in $(pgrep -P $1); do family $child; done; }
parent() { ps -o ppid= -p $1; }
fluxres getattr rundir >rundir
family $(parent $(parent $(fluxres getattr broker.pid))) | grep -vx $$ >pids
echo noted
END
chmod +x note

nothing_is_left() {
	test "$(wc -l <pids)" -ge 9 &&
		is_gone $(cat pids) && ! test -e "$(cat rundir)" && rm pids
}

# start_sleeper [PREFIX...]: an instance whose command has a child, and runs until it is ended.
start_sleeper() {
	: >out
	in_background "$@" fluxres start $TREE sh -c "sleep 600 & ./note; wait" >out 2>errors
	START_PID=$!
	wait_for grep noted out
}

test_expect_success 'the command gets both URIs, its options and stdin' '
	echo input | prints "--size${LF}input" fluxres start \
		sh -c "test \"\$FLUX_URI\" = \"\${FLUXRES_URI:?}\" && echo \$0 && cat" --size
'

test_expect_success 'its command fails, and leaves a daemon' '
	test_expect_code 3 fluxres start $TREE sh -c "setsid sleep 600 & ./note; exit 3" &&
	nothing_is_left
'

test_expect_success 'its command is killed' '
	test_expect_code 137 fluxres start $TREE sh -c "./note; kill -9 \$\$" &&
	nothing_is_left
'

test_expect_success 'its command is not found' '
	test_expect_code 127 fluxres start $TREE no-such-command 2>errors &&
	grep "cannot run" errors && test "$(wc -l <errors)" = 1
'

test_expect_success 'its command is empty, or a script that was saved on Windows' '
	test_expect_code 127 fluxres start "" 2>errors && grep "is empty" errors &&
	printf "#!/bin/sh\r\n" >crlf && printf "\357\273\277#!/bin/sh\n" >bom && chmod +x crlf bom &&
	test_expect_code 127 fluxres start ./crlf 2>errors && grep CRLF errors &&
	test_expect_code 126 fluxres start fluxres run ./bom 2>errors && grep "byte order mark" errors
'

# With Python's own handler, a SIGINT that comes just before the read would go unnoticed.
cat >reader.py <<'END'
import signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
print("ready")
input()
END

test_expect_success 'Ctrl-C on a terminal' '
	test_expect_code 130 on_terminal ready ^C fluxres start $TREE \
		sh -c "./note; exec python reader.py" >shown &&
	! grep Traceback shown && nothing_is_left
'

test_expect_success 'Ctrl-C that the command handles does not end the instance' '
	on_terminal noted ^C fluxres start $TREE \
		sh -c "trap \"fluxres getattr size; exit 0\" INT; sleep 600 & ./note >/dev/null; echo noted; wait" >shown &&
	grep "7" shown && nothing_is_left
'

test_expect_success 'SIGTERM' '
	start_sleeper && kill -TERM $START_PID && test_expect_code 143 wait $START_PID &&
	nothing_is_left && test_must_be_empty errors
'

test_expect_success 'SIGTERM while some brokers are paused' '
	start_instance $TREE && ./note && kill -STOP $(broker_pid 1) $(broker_pid 0) &&
	stop_instance && nothing_is_left
'

test_expect_success 'SIGKILL' '
	start_sleeper && kill -KILL $START_PID && wait_for nothing_is_left
'

test_expect_success 'SIGKILL of its process group' '
	start_sleeper setsid && kill -KILL -- -$START_PID && wait_for nothing_is_left
'

test_expect_success 'SIGKILL of its supervisor' '
	start_sleeper && kill -KILL $(pgrep -P $START_PID) &&
	test_expect_code 137 wait $START_PID && nothing_is_left
'

test_expect_success 'shutdown, typed on a leaf' '
	start_instance $TREE && ./note && on_rank 6 fluxres shutdown &&
	wait $START_PID && nothing_is_left && test_must_be_empty start.err
'

mkdir rc
cat >rc/gate.toml <<'END'
[[modules]]
name = "gate"
class = "tests.broker.gate:Gate"
ranks = "2"
END

slow_start() {
	PYTHONPATH=$ROOT FLUXRES_RC_PATH=rc GATE=open on_terminal "waiting for rank 2 (n2)" "$1" \
		fluxres start --size 4 --hosts "n[0-3]" echo ran >shown
}

test_expect_success 'Ctrl-C during a slow start, and the command never runs' '
	test_expect_code 130 slow_start ^C && ! grep -w -e ran -e Kran -e Traceback shown
'

test_expect_success 'a slow start says whom it waits for, and then erases that' '
	slow_start "touch open" &&
	grep "3 of 4 joined, waiting for rank 2 (n2)" shown && grep "\[Kran" shown
'

test_done
