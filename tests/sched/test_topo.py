from fluxres.model import Hostlist, IdSet, Shape
from fluxres.model.graph import Graph
from fluxres.model.graph.values import Placement, Vertex
from fluxres.model.shape import Domain
from fluxres.sched.harness import Harness, cluster
from fluxres.sched.topo import Topo


def graph(**ranks_by_path):
    def under(path):
        paths = (("containment", f"/c/{path.replace('_', '/')}/"),)
        return Placement(Vertex("node", 0, "", "", paths), None, ())

    placements = tuple((under(path), IdSet.parse(ids)) for path, ids in ranks_by_path.items())
    count = sum(len(ranks) for _, ranks in placements)
    return Graph(hosts=Hostlist.parse(f"n[0-{count - 1}]"), placements=placements)


def place(harness, **demand):
    job = harness.submit(**demand)
    harness.advance()
    return harness.starts[job].placement


def test_a_job_stays_in_one_socket_and_fills_the_fullest():
    harness = Harness(Topo(), cluster(2, cores=8, sockets=2))
    placed = [str(place(harness, cores=cores)) for cores in (2, 3, 1, 2)]
    assert placed == ["rank0/core[0-1]", "rank0/core[4-6]", "rank0/core7", "rank0/core[2-3]"]


def test_a_socket_elsewhere_beats_two_halves_here():
    harness = Harness(Topo(), cluster(2, cores=8, sockets=2))
    placed = [str(place(harness, cores=cores)) for cores in (3, 3, 2)]
    assert placed[-1] == "rank1/core[0-1]"


def test_gpus_are_local_to_their_cores():
    harness = Harness(Topo(), cluster(2, cores=8, gpus=2, sockets=2))
    assert str(place(harness, gpus=1)) == "rank0/core0,gpu0"
    assert str(place(harness, gpus=1)) == "rank0/core4,gpu1"
    assert str(place(harness, slots=2, cores=2, gpus=1)) == "rank1/core[0-1,4-5],gpu[0-1]"


def test_a_slot_that_is_wider_than_a_socket_takes_few():
    harness = Harness(Topo(), cluster(cores=12, sockets=3))
    place(harness, cores=3)
    assert place(harness, cores=6).shape_of(0).cores <= IdSet.parse("4-11")


def test_a_numa_node_comes_before_its_socket():
    def domains(size):
        return tuple(Domain(IdSet(range(first, first + size))) for first in range(0, 16, size))

    shape = Shape(IdSet.below(16), sockets=domains(8), numa_nodes=domains(4))
    harness = Harness(Topo(), cluster(cores=16)._replace(shapes={shape: IdSet([0])}))
    placed = [str(place(harness, slots=slots).shape_of(0).cores) for slots in (3, 2, 6)]
    assert placed == ["0-2", "4-5", "8-13"]


def test_slots_go_on_as_few_nodes_as_can_be():
    harness = Harness(Topo(), cluster(4, cores=4))
    place(harness, cores=3)
    assert str(place(harness, slots=4).ranks) == "1"
    assert str(place(harness, slots=7).ranks) == "2-3"
    assert str(place(harness, slots=2).ranks) == "0,3"


def test_nodes_come_from_the_fullest_rack_that_has_enough():
    harness = Harness(Topo(), cluster(12, cores=1), graph(r0="0-3", r1="4-7", r2="8-11"))
    harness.drain("0-2,8-9")
    assert str(place(harness, nodes=2).ranks) == "10-11"
    assert str(place(harness, slots=3).ranks) == "4-6"


def test_a_job_that_no_chassis_holds_stays_in_one_rack():
    levels = graph(r0_a="0-1", r0_b="2-3", r1_a="4-5", r1_b="6-7", r1_c="8-9")
    harness = Harness(Topo(), cluster(10, cores=1), levels)
    harness.drain("0,4")
    assert str(place(harness, nodes=4).ranks) == "6-9"
    assert str(place(harness, nodes=4).ranks) == "1-3,5"


def test_hosts_that_the_graph_lacks_are_used_too():
    harness = Harness(Topo(), cluster(5, cores=1), graph(r0="0-1", r1="2-3"))
    assert str(place(harness, nodes=5).ranks) == "0-4"
