"""CURVE key files, in the form that ZeroMQ's and Flux's tools write."""

import os
import re
import socket
import stat
from typing import NamedTuple

from fluxres._regex import lazy_regex
from fluxres.config.files import opened, read_text
from fluxres.model.errors import InputError, inert

_MAX_BYTES = 2**20
_KEY = lazy_regex(r"""^\s*(public|secret)-key\s*=\s*["']?([^\s"']{40})["']?\s*$""", re.MULTILINE)
_ADVICE = "make one with 'fluxres keygen FILE', and copy it to every node"


class Keys(NamedTuple):
    """A CURVE key pair, in Z85.

    A broker admits the peers that have its own public key or one in `others`.
    """

    public: str
    secret: str
    others: frozenset[str] = frozenset()

    @classmethod
    def generate(cls) -> "Keys":
        import zmq

        public, secret = zmq.curve_keypair()
        return cls(public.decode(), secret.decode())


def read_keys(path: str) -> Keys:
    import zmq

    with opened(path) as file:
        if (mode := stat.S_IMODE(os.fstat(file.fileno()).st_mode)) & 0o077:
            raise InputError(
                f"others may read or change this key (mode {mode:o}): run chmod 600 on it"
            )
        found = dict(_KEY.findall(read_text(file, _MAX_BYTES)))
        if found.keys() != {"public", "secret"}:
            raise InputError(f"it has no public-key and secret-key: {_ADVICE}")
        try:
            matches = zmq.curve_public(found["secret"].encode()).decode() == found["public"]
        except (zmq.ZMQError, ValueError):
            matches = False
        if not matches:
            raise InputError(f"its two keys are damaged, or are not a pair: {_ADVICE}")
    return Keys(found["public"], found["secret"])


def write_keys(path: str, keys: Keys) -> None:
    """Write a new key file.

    An existing file is never replaced, since that would lock out every node that has the old key.
    """
    text = (
        "#  ZeroMQ CURVE secret certificate. Keep it from everyone but the instance's owner.\n\n"
        f'metadata\n    name = "{socket.gethostname()}"\n'
        f'curve\n    public-key = "{keys.public}"\n    secret-key = "{keys.secret}"\n'
    )
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(text)
    except FileExistsError:
        raise InputError(f"{inert(path)} exists: to replace a key, remove its file first") from None
    except OSError as error:
        raise InputError(
            f"cannot write {inert(path)}: {error.strerror}. Check its folder"
        ) from None
