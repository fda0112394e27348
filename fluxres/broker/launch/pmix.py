"""PMIx, by which Open MPI's mpirun and srun --mpi=pmix let their processes meet."""

import errno
from collections.abc import MutableMapping
from ctypes import POINTER, byref, c_size_t

from fluxres.model.errors import InputError
from fluxres.shell.mpi import libpmix
from fluxres.shell.mpi.libpmix import Library, Proc, Value, infos, value_of

_NO_INFOS = None, c_size_t(0)


class Pmix:
    """It reads its place from the environment, and then takes the launcher's variables out."""

    def __init__(self, environment: MutableMapping[str, str]) -> None:
        try:
            self._call = Library(environment.get(libpmix.PATH_VARIABLE, "")).call
        except OSError as error:
            raise InputError(f"this launcher needs PMIx ({error}): {libpmix.INSTALL}") from None
        self._self = Proc()
        try:
            self._call("Init", byref(self._self), *_NO_INFOS)
        except OSError as error:
            raise InputError(
                f"PMIX_NAMESPACE is set, but {error.strerror}: unset it, or give --size"
            ) from None
        for name in [name for name in environment if name.startswith("PMIX_")]:
            if not name.startswith("PMIX_MCA_"):
                del environment[name]
        self.rank: int = self._self.rank
        self.size: int = self._get("pmix.job.size", libpmix.EVERY_RANK).data.uint32

    def open(self) -> None:
        """The connection is open already."""

    def put(self, key: str, value: str) -> None:
        self._call("Put", libpmix.GLOBAL_SCOPE, key.encode(), byref(value_of(value)))

    def get(self, key: str, rank: int) -> str:
        if (value := self._get(key, rank)).type != libpmix.STRING:
            raise OSError(errno.EPROTO, f"the launcher garbled the value of {key}")
        return bytes(value.data.string).decode()

    def _get(self, key: str, rank: int) -> Value:
        value, owner = POINTER(Value)(), Proc(self._self.nspace, rank)
        self._call("Get", byref(owner), key.encode(), *_NO_INFOS, byref(value))
        return value.contents

    def barrier(self) -> None:
        self._call("Commit")
        self._call("Fence", None, c_size_t(0), *infos({"pmix.collect": True}))

    def close(self) -> None:
        self._call("Finalize", *_NO_INFOS)
