#!/bin/bash
test_description='An instance describes real hardware, however fluxres was installed'
. "$(dirname "$0")/lib.sh"

git -C "$ROOT" rev-parse HEAD >/dev/null 2>&1 && test_set_prereq GIT

OUTSIDE=$(mktemp -d)
cleanup 'rm -rf "$OUTSIDE"'

count() {
	lstopo-no-graphics --restrict binding --only "$1" | wc -l
}

agrees_with_lstopo() {
	"$1" start --size 4 "$1" resource info >"$HOME/info" &&
		grep -x "4 Nodes, $((4 * $(count core))) Cores, [0-9]* GPUs" "$HOME/info"
}

pip() {
	HOME=$REAL_HOME python -m pip --quiet --disable-pip-version-check "$@"
}

outside_pip() {
	pip --python "$OUTSIDE/venv/bin/python" "$@"
}

# works_when_installed SOURCE: the venv has only what an earlier install fetched for fluxres.
works_when_installed() {
	test ! -e "$OUTSIDE/venv/bin/fluxres" && outside_pip install --no-compile "$1" &&
		(
			cd "$OUTSIDE" &&
				venv/bin/python -c 'import fluxres; print(fluxres.__file__)' | grep /venv/lib/ &&
				agrees_with_lstopo "$OUTSIDE/venv/bin/fluxres" &&
				venv/bin/fluxres start --conf resource.exclude=0 true
		)
}

probes() {
	for rank in 0 1 2 3; do fluxres dmesg --rank $rank; done | grep -c probing
}

test_expect_success 'from the checkout, it agrees with lstopo' '
	agrees_with_lstopo fluxres
'

test_expect_success 'from a built wheel, it agrees with lstopo' '
	pip wheel --no-deps --wheel-dir "$OUTSIDE" "$ROOT" &&
	python -m venv --without-pip "$OUTSIDE/venv" &&
	works_when_installed "$OUTSIDE"/fluxres-*.whl
'

test_expect_success GIT 'from pip install git+file, it agrees with lstopo' '
	outside_pip uninstall --yes fluxres &&
	works_when_installed "git+file://$ROOT"
'

test_expect_success CORPUS 'four Corona nodes have 192 cores and 32 GPUs' '
	prints "4 Nodes, 192 Cores, 32 GPUs" \
		fluxres start --size 4 --hwloc-xml "$CORPUS/hwloc/corona.xml" fluxres resource info
'

test_expect_success 'an instance that nobody asks runs no probe' '
	start_instance --size 4 &&
	fluxres overlay status && fluxres resource drain 1 && fluxres resource eventlog >log &&
	! grep discover log && test "$(probes)" = 0
'

test_expect_success 'one probe gives every rank the counts of lstopo' '
	on_rank 3 fluxres resource discover --format by_rank >by_rank &&
	prints "[$(count core),$(count pu),$(count package)]" \
		jq -c ".[\"0-3\"] | [.Core, .PU, .Package // 0]" by_rank &&
	test "$(probes)" = 1
'

test_expect_success 'lstopo reads the XML that it hands out' '
	on_rank 3 fluxres resource discover --format xml >node.xml &&
	test "$(lstopo-no-graphics --input node.xml --only core | wc -l)" = "$(count core)"
'

test_expect_success 'after all that, libhwloc is mapped into no broker' '
	for rank in 0 1 2 3; do cat "/proc/$(broker_pid $rank)/maps" || return 1; done >maps &&
	grep -q libzmq maps && ! grep libhwloc maps &&
	stop_instance
'

test_done
