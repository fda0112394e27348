#!/bin/bash
test_description='Help, bad arguments, and the examples'
. "$(dirname "$0")/lib.sh"

# each_has_example WORDS...: the help of this command, and of every command below it, has one.
each_has_example() {
	local help word
	help=$(fluxres "$@" --help) &&
		grep -A9 '^example:' <<<"$help" | grep -q "fluxres $*" ||
		{ echo "no example for: fluxres $*"; return 1; }
	echo "$*" >>commands
	for word in $(sed -n '/^commands:/,/^$/s/^  \([^ ]*\) .*/\1/p' <<<"$help"); do
		each_has_example "$@" "$word" || return 1
	done
}

test_expect_success 'every command has --help with an example' '
	each_has_example &&
	grep -qx "resource undrain" commands && grep -qx "overlay status" commands
'

echo text >file
while IFS='|' read -r words pattern; do
	test_expect_success "one line for: fluxres $words" 'fails_with "$pattern" fluxres $words'
done <<'END'
|a command is needed
frobnicate|no command 'frobnicate'
resource|a command is needed
resource info|FLUXRES_URI is not set
resource info --frob|unrecognized arguments: --frob
resource list -s asleep|use one of
resource eventlog -t soon|soon
ping -c 0 1|whole number
start --size 0|whole number
start --size many|whole number
start --size|expected one argument
start --fanout 0|whole number
start --size 2 --quorum 3|more than --size
start --size 4 --hosts a,b|give one name for each
start --hosts n[1-3|n\[1-3
start --hwloc-xml nosuch true|nosuch
start --hwloc-xml file true|file
start --hwloc-xml . true|has no 0.xml
start --statedir file true|not a folder
END

test_expect_success 'a URI that names no instance gets one line' '
	fails_with "cannot connect" env FLUXRES_URI=local://file fluxres resource info
'

test_expect_success 'the tour shows a drain, and its plugin runs the jobs' '
	fluxres start --size 4 sh "$ROOT/examples/tour.sh" >tour 2>errors &&
	grep "^4 Nodes" tour && test "$(grep -c " completed " tour)" = 3 &&
	grep "drained .*bad fan" tour && test_must_be_empty errors
'

test_expect_success 'the watcher hears of a drain' '
	fluxres start --size 4 sh -c "python \"$ROOT/examples/watcher.py\" | {
		read found && read up && fluxres resource drain 2 && head -1; fluxres shutdown
	}" >heard &&
	grep "^plugin: down 2 (drained)" heard
'

test_expect_success 'the watcher says in one line that it needs an instance' '
	test_must_fail python "$ROOT/examples/watcher.py" 2>errors &&
	grep FLUXRES_URI errors && test "$(wc -l <errors)" = 1
'

test_done
