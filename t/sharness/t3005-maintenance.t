#!/bin/bash
test_description='a rack is put into maintenance under load'
. "$(dirname "$0")/lib.sh"

job() { fluxres jobs --json "$1" | jq -r ".[0] | $2"; }
# all_jobs FILTER: jq's test of every job so far, which knows $window and $planned.
all_jobs() {
	fluxres jobs -a --json | jq -e --argjson window "$(cat window)" --argjson planned "$(
		time_of maintenance-add ".id == 2")" "$1"
}
time_of() {
	fluxres resource eventlog --json |
		jq -s "map(select(.name == \"$1\" and (.context | $2))) | last | .timestamp"
}
in_state() { fluxres resource status -s "$1" -no "{nodelist}"; }

test_expect_success 'start two racks of two nodes, with a health check' '
	jq -n "[\"/c\", \"/c/rack\(0, 1)\", (range(4) | \"/c/rack\(. / 2 | floor)/n\(.)\")]
		| {graph: {
			nodes: map({id: ., metadata: {paths: {containment: .},
				type: [\"cluster\", \"rack\", \"node\"][split(\"/\") | length - 2]}}),
			edges: (.[1:] | map({source: sub(\"/[^/]*$\"; \"\"), target: .}))}}" >racks.json &&
	cat >check <<-\EOF && chmod +x check &&
	#!/bin/sh
	rank=$(fluxres getattr rank) && date +%s.%N >checked-$rank
	test ! -e loose-$rank || { echo "the cable is loose"; exit 1; }
	EOF
	cat >site.toml <<-\EOF &&
	resource.jgf = "racks.json"
	resource.config = [{hosts = "n[0-3]", cores = "0-2"}]
	health = {command = ["./check"], period = "1h"}
	EOF
	start_instance --size 4 --config site.toml && wait_for prints "n[0-3]" in_state avail
'
test_expect_success 'a job without a limit runs in rack1' '
	fluxres submit --quiet --requires host:n2 sleep 1000 && wait_for prints running job 1 .state
'
test_expect_success 'a window that would end that job is refused, unless it is forced' '
	test_must_fail fluxres resource maintenance add --under rack1 --start +1h --duration 2h 2>refusal &&
	grep "would be ended then: 1 (sleep on n2)" refusal &&
	fluxres resource maintenance add -f --under rack1 --start +1h --duration 2h new PDU 2>warning &&
	grep "1 job may still run at its start, and would be ended then: 1$" warning
'
test_expect_success 'a job that ends in time starts there, and one that would not says why' '
	fluxres submit --quiet --requires host:n3 -t 2h true &&
	fluxres run --requires host:n3 -t 30m true &&
	job 2 .reason | grep "would run into maintenance 1"
'
test_expect_success 'the work is brought forward, while jobs keep coming' '
	touch loose-3 &&
	fluxres resource maintenance add -f --json --under rack1 --start +2s --duration 2s new PDU >window &&
	fluxres resource maintenance cancel 1 &&
	fluxres submit --quiet --cc 1-60 -t 5m sleep 0.3 &&
	fluxres resource eventlog -w maintenance-end -t $PATIENCE_S >/dev/null &&
	wait_for prints n3 in_state drained && wait_for prints "n[0-2]" in_state avail &&
	fluxres run --requires host:n2 true
'
test_expect_success 'the nodes came back through their check, which kept the faulty one out' '
	prints "health the cable is loose n3" \
		fluxres resource drain -no "{source} {reason} {nodelist}" &&
	jq -e "$(cat checked-2) as \$checked | .end <= \$checked
		and \$checked <= $(time_of up ".idset == \"2\"")" window &&
	jq -e "$(time_of up ".idset | test(\"3\")") < .start" window
'
test_expect_success 'once it is mended, every job ends' '
	rm loose-3 && fluxres resource undrain n3 &&
	wait_for eval "test -z \"\$(fluxres jobs -n)\""
'
test_expect_success 'no job was killed but the one without a limit, and not before the start' '
	prints "rank 2 (n2) was put down: new PDU" job 1 .reason &&
	all_jobs ".[0].t_end >= \$window.start and (.[1:] | all(.state == \"completed\"))"
'
test_expect_success 'none started in the rack that would have overrun' '
	all_jobs "map(select(.ranks >= \"2\" and .t_start > \$planned))
		| length > 0 and all(.t_start >= \$window.end)"
'
test_expect_success 'the report accounts for the hours' '
	down=$(time_of drain ".source == \"maintenance\"") &&
	back=$(time_of undrain ".source == \"maintenance\"") &&
	fluxres resource report --json >report && cat report &&
	jq -e "(.by_reason[] | select(.reason == \"new PDU\") | .node_hours * 3600) as \$seconds
		| (\$seconds - 2 * ($back - $down) | fabs) < 0.001
		and any(.by_reason[]; .reason == \"the cable is loose\")
		and ((.by_reason | map(.node_hours) | add) - .node_hours.lost | fabs) < 1e-9" report &&
	stop_instance
'

test_done
