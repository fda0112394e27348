"""The C functions that the probe calls. `python -m fluxres.topology.cdef` compiles them to _ffi.py.

Parsing C at each start would double the child's run time, hence cffi's out-of-line ABI mode.
Every hwloc type is opaque here, so nothing depends on how one release lays out its structures.
"""

from pathlib import Path

DECLARATIONS = """
typedef struct hwloc_topology *hwloc_topology_t;
typedef struct hwloc_bitmap_s *hwloc_bitmap_t;
typedef const struct hwloc_bitmap_s *hwloc_const_bitmap_t;

#define HWLOC_CPUBIND_PROCESS 1
#define HWLOC_RESTRICT_FLAG_ADAPT_MISC 2
#define HWLOC_RESTRICT_FLAG_ADAPT_IO 4
#define HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST 1
#define HWLOC_TYPE_FILTER_KEEP_IMPORTANT 3
#define PR_SET_PDEATHSIG 1
#define SIGKILL 9

unsigned hwloc_get_api_version(void);
int hwloc_topology_init(hwloc_topology_t *);
int hwloc_topology_set_io_types_filter(hwloc_topology_t, unsigned);
int hwloc_topology_set_components(hwloc_topology_t, unsigned long, const char *);
int hwloc_topology_set_synthetic(hwloc_topology_t, const char *);
int hwloc_topology_set_xmlbuffer(hwloc_topology_t, const char *, int);
int hwloc_topology_load(hwloc_topology_t);
int hwloc_topology_restrict(hwloc_topology_t, hwloc_const_bitmap_t, unsigned long);
int hwloc_topology_export_xmlbuffer(hwloc_topology_t, char **, int *, unsigned long);
hwloc_const_bitmap_t hwloc_topology_get_topology_cpuset(hwloc_topology_t);
int hwloc_get_cpubind(hwloc_topology_t, hwloc_bitmap_t, int);
hwloc_bitmap_t hwloc_bitmap_alloc(void);
int hwloc_bitmap_isincluded(hwloc_const_bitmap_t, hwloc_const_bitmap_t);

int prctl(int, ...);
"""

_HEADER = """\
# Written by `python -m fluxres.topology.cdef`. Edit cdef.py, not this file.
# ruff: noqa
# mypy: ignore-errors
# fmt: off
"""


def generate(path: Path) -> None:
    import cffi

    builder = cffi.FFI()
    builder.cdef(DECLARATIONS)
    builder.set_source("fluxres.topology._ffi", None)
    builder.emit_python_code(str(path))
    path.write_text(_HEADER + path.read_text())


if __name__ == "__main__":
    generate(Path(__file__).with_name("_ffi.py"))
