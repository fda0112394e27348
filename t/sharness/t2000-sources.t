#!/bin/bash

test_description='From R, JGF and a config to a simulated cluster, by way of the shell'

. "$(dirname "$0")/lib.sh"

test_expect_success 'the R tools work in a pipeline' '
	fluxres R encode -H "n[0-3]" -c 0-7 >cores.json &&
	fluxres R encode -H "n[0-1]" -g 0-1 >gpus.json &&
	cat cores.json gpus.json | fluxres R merge | fluxres R rerank "n[2-3,0-1]" >R.json &&
	prints "rank[0-1]/core[0-7] rank[2-3]/core[0-7],gpu[0-1]" fluxres R decode -s R.json
'

test_expect_success 'R less its own JGF is nothing' '
	fluxres R convert R.json >graph.json &&
	fluxres R diff R.json graph.json >rest.json &&
	prints 0 fluxres R decode -c node rest.json
'

test_expect_success 'a config may come from a pipe' '
	echo "fake-resources.nnodes = 2" | fluxres config check /dev/stdin >check.out &&
	prints "2 Nodes, 128 Cores, 0 GPUs" head -1 check.out
'

test_expect_success 'a folder of files starts a simulated cluster' '
	mkdir "site conf" && mv R.json graph.json "site conf" &&
	cat >"site conf/resource.toml" <<-EOT &&
	[resource]
	path = "R.json"
	jgf = "graph.json"
	exclude = "n3"

	[[resource.config]]
	hosts = "big"
	cores = "0-63"
	EOT
	start_instance --simulate --config "site conf" &&
	prints "4 Nodes, 88 Cores, 4 GPUs" fluxres resource info &&
	prints "n[2,0-1],big" fluxres hostlist avail
'

test_expect_success FLUX 'Flux decodes its R' '
	fluxres resource discover >all.json &&
	prints "n[2-3,0-1],big" flux R decode --nodelist <all.json
'

test_expect_success 'its JGF starts an equal cluster' '
	fluxres resource discover >all.json &&
	fluxres resource discover --format jgf >all.jgf &&
	stop_instance &&
	fluxres start --simulate --conf resource.jgf=all.jgf fluxres resource discover >again.json &&
	test_cmp all.json again.json
'

test_expect_success 'a file that is cut short starts nothing' '
	head -c 500 all.jgf >short.jgf &&
	fails_with "short.jgf: line .* cut short" fluxres start --conf resource.jgf=short.jgf touch ran &&
	test ! -e ran
'

test_done
