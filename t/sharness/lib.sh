# Shared by the sharness scripts. Set test_description, then: . "$(dirname "$0")/lib.sh"
# Tests run in a trash directory, whose name has a space. Give a script -v to see its commands.

SHARNESS_TEST_DIRECTORY=$(cd "$(dirname "$0")" && pwd)
ROOT=$(cd "$SHARNESS_TEST_DIRECTORY/../.." && pwd)
CORPUS=$ROOT/../shared/corpus
REAL_HOME=$HOME
PATIENCE_S=60 # Only a failing test waits this long.

command -v fluxres >/dev/null || PATH=$ROOT/.venv/bin:$PATH
unset "${!FLUX@}"

. /usr/share/sharness/sharness.sh

test -d "$CORPUS" && test_set_prereq CORPUS
command -v flux >/dev/null && test_set_prereq FLUX

# wait_for COMMAND...: run it until it succeeds. For a pipeline: wait_for eval 'a | b'
wait_for() {
	local deadline=$((SECONDS + PATIENCE_S)) pause_ms=50
	until "$@"; do
		test $SECONDS -lt $deadline || { echo "gave up waiting for: $*" >&2; return 1; }
		sleep ${pause_ms}e-3
		pause_ms=$((pause_ms < 400 ? pause_ms * 3 / 2 : pause_ms)) # A try may start a Python.
	done
}

# is_gone PID...: none of these runs any more. A zombie does not run.
is_gone() {
	local pid
	for pid; do
		case $(ps -o stat= -p "$pid") in "" | Z*) ;; *) return 1 ;; esac
	done
}

# prints TEXT COMMAND...: it succeeds, and its whole output is TEXT.
prints() {
	printf '%s\n' "$1" >expected.out && shift && "$@" >actual.out &&
		test_cmp expected.out actual.out
}

# fails_with PATTERN COMMAND...: it fails, and says why in one line that matches PATTERN.
fails_with() {
	local pattern=$1 && shift
	test_must_fail "$@" 2>error.out && cat error.out &&
		test "$(wc -l <error.out)" = 1 && grep -q '^fluxres: ' error.out &&
		grep -Eq -e "$pattern" error.out
}

# in_background COMMAND...: like COMMAND &, but it is ended with the script at the latest.
in_background() {
	"$@" 3>&- 4>&- 5>&- 6<&- </dev/null &
}

# start_instance ARGS...: sets FLUXRES_URI, FLUX_URI and START_PID. Its stderr is in start.err.
start_instance() {
	: >start.out
	in_background fluxres start "$@" >start.out 2>start.err
	START_PID=$!
	wait_for eval 'test -s start.out || is_gone $START_PID'
	FLUXRES_URI=$(sed -n 's/^FLUXRES_URI=//p' start.out)
	export FLUXRES_URI FLUX_URI=$FLUXRES_URI
	test -n "$FLUXRES_URI" || { cat start.err >&2; return 1; }
}

# stop_instance: ends the instance that was started last, and returns the status of its start.
stop_instance() {
	kill "$START_PID" 2>/dev/null
	unset FLUXRES_URI FLUX_URI
	wait "$START_PID"
}

# on_rank RANK COMMAND...: run it as a client of that rank's broker.
on_rank() {
	local uri=${FLUXRES_URI%0}$1 && shift
	FLUXRES_URI=$uri FLUX_URI=$uri "$@"
}

broker_pid() {
	on_rank "$1" fluxres getattr broker.pid
}

end_background() {
	local status=$? pids
	pids=$(jobs -p)
	test -z "$pids" || { kill $pids; kill -CONT $pids; wait; } 2>/dev/null
	return $status
}
cleanup end_background
trap 'end_background; die' EXIT
trap 'exit 1' INT TERM
