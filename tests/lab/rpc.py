"""gRPC over unix sockets, for the protocols in proto/.

Those files are written apart from the product's own, so that a wrong field number cannot agree
with itself.
"""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from lab.api import Json

Message = Any
"""A protobuf message. Its class is built at run time."""

CHANNEL_OPTIONS = [("grpc.default_authority", "localhost"), ("grpc.max_receive_message_length", -1)]


class RpcError(Exception):
    """A call's failure, with a gRPC status name such as UNAVAILABLE. Handlers may raise it."""

    def __init__(self, code: str, details: str = "") -> None:
        super().__init__(f"{code}: {details}")
        self.code = code
        self.details = details


@functools.cache
def _protocols() -> Any:
    folder = Path(__file__).parent / "proto"
    files = [file.name for file in folder.glob("*.proto")]
    with tempfile.NamedTemporaryFile() as compiled:
        if protoc.main(["protoc", f"-I{folder}", f"-o{compiled.name}", *files]) != 0:
            raise RuntimeError(f"cannot compile {folder}")
        descriptors = descriptor_pb2.FileDescriptorSet.FromString(compiled.read())
    pool = descriptor_pool.DescriptorPool()
    for file in descriptors.file:
        pool.Add(file)
    return pool


def as_dict(message: Message) -> Json:
    """With the field names of the .proto file. Empty lists and zeros are present."""
    fields: Json = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        convert = as_dict if field.message_type else lambda scalar: scalar
        if field.is_repeated:
            fields[field.name] = [convert(item) for item in value]
        elif not field.message_type or message.HasField(field.name):
            fields[field.name] = convert(value)
    return fields


def call(socket: Path, method: str, request: Json | None = None, timeout: float = 10) -> Json:
    """Calls `package.Service/Method` on a new connection."""
    described = _protocols().FindMethodByName(method.replace("/", "."))
    sent = message_factory.GetMessageClass(described.input_type)(**(request or {}))
    options = [*CHANNEL_OPTIONS, ("grpc.use_local_subchannel_pool", 1)]  # no shared back-off
    with grpc.insecure_channel(f"unix:{socket}", options) as channel:
        try:
            reply = channel.unary_unary(f"/{method}")(sent.SerializeToString(), timeout=timeout)
        except grpc.RpcError as error:
            raise RpcError(error.code().name, error.details()) from None
    return as_dict(message_factory.GetMessageClass(described.output_type).FromString(reply))


def flood(socket: Path, method: str, calls: int) -> None:
    """Makes empty calls on one connection as fast as it can, and ignores the answers."""
    with grpc.insecure_channel(f"unix:{socket}", CHANNEL_OPTIONS) as channel:
        send = channel.unary_unary(f"/{method}")
        for _ in range(calls):
            with suppress(grpc.RpcError):
                send(b"", timeout=10)


def encode_reply(method: str, reply: Json) -> bytes:
    described = _protocols().FindMethodByName(method.replace("/", "."))
    return _encode(described, reply)


def _encode(method: Any, reply: Json | bytes | None) -> bytes:
    if isinstance(reply, bytes):
        return reply
    message = message_factory.GetMessageClass(method.output_type)(**(reply or {}))
    return bytes(message.SerializeToString())


class Server:
    """Serves each call with the implementation's method of the same name.

    That method takes the request. It returns the reply as a dictionary or as encoded bytes. A
    streaming method also takes a function that tells whether the caller is still there, and
    yields its replies.
    """

    def __init__(self, socket: Path, implementation: object, *services: str) -> None:
        self._threads = ThreadPoolExecutor(64)
        self._server = grpc.server(self._threads)
        for service in services:
            handlers = {
                method.name: _handler(method, getattr(implementation, method.name))
                for method in _protocols().FindServiceByName(service).methods
            }
            generic = grpc.method_handlers_generic_handler(service, handlers)
            self._server.add_generic_rpc_handlers([generic])
        # The socket appears by rename, as the kubelet's does, so it is never seen half ready.
        socket.parent.mkdir(parents=True, exist_ok=True)
        draft = socket.with_name(f".{socket.name}")
        self._server.add_insecure_port(f"unix:{draft}")
        self._server.start()
        os.replace(draft, socket)

    def stop(self) -> None:
        """Leaves the socket file behind."""
        self._server.stop(grace=None).wait()
        self._threads.shutdown(wait=False)


def _handler(method: Any, function: Callable[..., Any]) -> Any:
    decode = message_factory.GetMessageClass(method.input_type).FromString

    def stream(request: Message, context: Any) -> Iterator[bytes]:
        for reply in function(request, context.is_active):
            yield _encode(method, reply)

    def unary(request: Message, context: Any) -> bytes:
        try:
            return _encode(method, function(request))
        except RpcError as error:
            context.abort(grpc.StatusCode[error.code], error.details)
            raise

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream, decode)
    return grpc.unary_unary_rpc_method_handler(unary, decode)
