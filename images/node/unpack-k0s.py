"""usage: unpack-k0s.py K0S DIRECTORY

Extracts the programs that a worker runs from the k0s program, which has no command for that. k0s keeps a file
that has the right size and its own modification time, and replaces any other.
"""

import os
import re
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

FOR_WORKERS = ("containerd", "runc", "kubelet", "xtables")


def from_zip(k0s: Path) -> Iterator[tuple[str, bytes]]:
    """From 1.36, a ZIP archive follows the executable."""
    with zipfile.ZipFile(k0s) as archive:
        for name in archive.namelist():
            yield name, archive.read(name)


def from_gzip(k0s: Path) -> Iterator[tuple[str, bytes]]:
    """Before, one gzip stream for each program follows it, in the order of their names, which only the code holds."""
    content = k0s.read_bytes()
    end = end_of_executable(content)
    names = sorted({name.decode() for name in re.findall(rb"bin/([a-z0-9-]+)\.gz", content[:end])})
    rest = content[end:]
    del content
    for name in names:
        stream = zlib.decompressobj(wbits=31)
        yield name, stream.decompress(rest)
        if not stream.eof:
            sys.exit(f"slipway: {k0s} holds fewer programs than {names}")
        rest = stream.unused_data
    if rest:
        sys.exit(f"slipway: {k0s} holds more programs than {names}")


def end_of_executable(elf: bytes) -> int:
    table, entry_size, count = struct.unpack_from("<40xQ10xHH", elf)
    sections = (struct.unpack_from("<4xI16xQQ", elf, table + index * entry_size) for index in range(count))
    no_bits = 8
    ends: list[int] = [offset + size for kind, offset, size in sections if kind != no_bits]
    return max([table + count * entry_size, *ends])


def main(k0s: Path, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    modified = k0s.stat().st_mtime_ns
    for name, content in (from_zip if zipfile.is_zipfile(k0s) else from_gzip)(k0s):
        if name.startswith(FOR_WORKERS):
            program = directory / name
            program.write_bytes(content)
            program.chmod(0o750)
            os.utime(program, ns=(modified, modified))
    if not (directory / "containerd").exists():
        sys.exit(f"slipway: {k0s} embeds no containerd: use an official release")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
