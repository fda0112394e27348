"""A jobspec's `attributes.system.files` (RFC 37): small files that the job finds in its tmpdir."""

import base64
import json
import stat
from typing import Any, NamedTuple

from fluxres.model.document import Field
from fluxres.model.jobspec_fields import known_keys, one_of, os_text


class JobFile(NamedTuple):
    name: str
    permissions: int
    data: bytes


def decode_files(table: Field) -> tuple[JobFile, ...]:
    return tuple(_decode_file(name, file) for name, file in table.members())


def _decode_file(name: str, file: Field) -> JobFile:
    known_keys(file, ("mode", "size", "encoding", "data", "mtime", "ctime"))
    if not set(os_text(Field(name, file.path)).split("/")).isdisjoint({"", ".", ".."}):
        file.fail("a file's name must be a plain path inside the job's tmpdir")
    mode = file.get("mode", 0o600)
    if mode.count() > 0o177777 or stat.S_IFMT(mode.count()) not in (0, stat.S_IFREG):
        mode.fail("only a plain file can be added to a job")
    return JobFile(name, mode.count() & 0o777, _decode_data(file))


def _decode_data(file: Field) -> bytes:
    data, encoding = file.get("data", None), file.get("encoding", None)
    if data.value is None:
        return b""
    if encoding.value is None:
        return json.dumps(data.value).encode()
    is_base64, text = one_of(encoding, "utf-8", "base64") == "base64", data.text()
    try:
        return base64.b64decode(text, validate=True) if is_base64 else text.encode()
    except ValueError:
        data.fail(f"it is not {encoding.value}: encode it")


def encode_files(files: tuple[JobFile, ...]) -> dict[str, Any]:
    return {
        file.name: {
            "mode": stat.S_IFREG | file.permissions,
            "size": len(file.data),
            "encoding": "base64",
            "data": base64.b64encode(file.data).decode(),
        }
        for file in files
    }
