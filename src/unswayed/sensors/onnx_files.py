"""What an ONNX model on disk consists of: its graph, and the files of weights that the graph names."""

import hashlib
import re
from pathlib import Path

# In onnx.proto, external data is a pair of strings: the key "location", then a length and a relative path.
_LOCATION = re.compile(rb"\n\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def onnx_digest(path: Path) -> str:
    """A digest of the graph and all its weights. Take it on loading, since the files may change later."""
    graph = path.read_bytes()
    names = set()
    for found in _LOCATION.finditer(graph):
        length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(found[1]))  # a varint
        names.add(graph[found.end() : found.end() + length].decode(errors="replace"))
    digest = hashlib.sha256(graph)
    for name in sorted(names):
        weights = path.parent / name
        if weights.is_file():  # a model's free-form metadata may have a "location" too
            with weights.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
