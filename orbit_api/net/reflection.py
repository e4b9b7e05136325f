"""The descriptor pool for gRPC reflection, which lets grpcurl show the comments of the proto files."""

from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet


class CommentedPool:
    """Wraps protobuf's own pool, which keeps no comments and cannot find the file that contains a method."""

    def __init__(self) -> None:
        self._pool: Any = descriptor_pool.Default()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._pool, name)

    def FindFileByName(self, name: str) -> "_CommentedFile":
        return _CommentedFile(self._pool.FindFileByName(name))

    def FindFileContainingSymbol(self, symbol: str) -> "_CommentedFile":
        try:
            return _CommentedFile(self._pool.FindFileContainingSymbol(symbol))
        except KeyError:
            return _CommentedFile(self._pool.FindMethodByName(symbol).containing_service.file)


class _CommentedFile:
    """As much of a FileDescriptor as reflection uses."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.name: str = file.name
        self.dependencies = list(map(_CommentedFile, file.dependencies))

    def CopyToProto(self, proto: FileDescriptorProto) -> None:
        self._file.CopyToProto(proto)
        if compiled := _compiled().get(self.name):
            proto.source_code_info.CopyFrom(compiled.source_code_info)


@cache
def _compiled() -> dict[str, FileDescriptorProto]:
    """The descriptors with comments, by file name. `make stubs` writes descriptors.binpb."""
    stored = FileDescriptorSet.FromString(files("orbit_api.v1").joinpath("descriptors.binpb").read_bytes())
    return {each.name: each for each in stored.file}
