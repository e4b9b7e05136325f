"""The starter: a small process that starts a keeper's children for it, since a fork of the keeper costs much more.

It runs as a script with only the standard library, and takes requests on standard input. A request is five open
files: a `Start`, a pipe for the answer, and the three streams. The new process is a child of the keeper. It answers
with a line that has its id and, if it cannot run the program, a line with the step that failed and the error number.
"""

import ctypes
import errno
import fcntl
import marshal
import mmap
import os
import resource
import signal
import socket
import termios
from contextlib import suppress
from typing import NamedTuple

# The steps that can fail. OPENING is for stdin, and the next two numbers are for stdout and stderr.
CONFINING, ENTERING, RUNNING, OPENING = range(4)
OWN_ID = b"SLURM_TASK_PID"  # If this variable is present, the new process sets it to its own pid.

_RLIMIT_LOCKS = 10
_CLONE_PARENT = 0x8000
_STACK_BYTES = 1 << 20


class Place(NamedTuple):
    """The settings that make a process part of a capsule. `cgroup`, `oom_score` and `cores` may be empty."""

    mark: int
    cgroup: str
    oom_score: bytes
    open_files: tuple[int, int]
    cores: tuple[int, ...]


class Start(NamedTuple):
    """`programs` are the paths to try in turn. `account` is a user, a group and other groups.

    `files` are opened as that user, in place of the streams: each is a stream's number, a path and the flags of `open`.
    An empty path stands for standard output. A `umask` of -1 leaves it as it is.
    """

    programs: list[bytes]
    words: list[bytes]
    variables: dict[bytes, bytes]
    directory: bytes
    account: tuple[int, int, list[int]] | None
    enters_as_user: bool
    has_terminal: bool
    files: list[tuple[int, bytes, int]]
    umask: int


def take_place(place: Place) -> None:
    """Applies `place` between fork and exec, except for the open file limit, which the caller must set last."""
    resource.setrlimit(_RLIMIT_LOCKS, (place.mark, place.mark))
    if place.cgroup:
        os.write(os.open(f"{place.cgroup}/cgroup.procs", os.O_WRONLY | os.O_CREAT), b"%d" % os.getpid())
    if place.cores:
        with suppress(OSError):  # The cores may have gone offline.
            os.sched_setaffinity(0, place.cores)
    if place.oom_score:
        with suppress(OSError):
            os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), place.oom_score)


def _become(place: Place, start: Start, answer: int, streams: list[int]) -> None:
    step = CONFINING
    try:
        os.setsid()
        try:
            take_place(place)
        finally:
            # This write kills the process if the keeper has died. So no process survives that was still unmarked when
            # the agent looked for orphans.
            os.write(answer, b"%d\n" % os.getpid())
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        if start.has_terminal:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        if not start.enters_as_user:
            step = ENTERING
            os.chdir(start.directory)
            step = CONFINING
        if start.account:
            os.setgroups(start.account[2])
            os.setgid(start.account[1])
            os.setuid(start.account[0])
        if start.enters_as_user:
            step = ENTERING
            os.chdir(start.directory)
        if start.umask >= 0:
            os.umask(start.umask)
        for number, path, flags in start.files:
            step = OPENING + number
            os.dup2(_open(path, flags) if path else 1, number)
        resource.setrlimit(resource.RLIMIT_NOFILE, place.open_files)
        _take_limits(start.variables)
        step = RUNNING
        _run(start)
    except OSError as error:
        os.write(answer, b"%d %d\n" % (step, error.errno or errno.EIO))
    except ValueError:
        os.write(answer, b"%d %d\n" % (step, errno.EINVAL))
    finally:
        os._exit(127)


def _take_limits(variables: dict[bytes, bytes]) -> None:
    """Applies the submitter's soft limits from SLURM_RLIMIT_* variables, up to the node's hard limits."""
    for variable in [each for each in variables if each.startswith(b"SLURM_RLIMIT_")]:
        kind, text = getattr(resource, variable[6:].decode("ascii", "replace"), None), variables.pop(variable)
        if kind is not None and text.isdigit():
            hard = resource.getrlimit(kind)[1]  # Unlimited is -1 here, and the largest unsigned number in a variable.
            soft = min(int(text), hard % 2**64)
            resource.setrlimit(kind, (soft if soft < 2**63 else resource.RLIM_INFINITY, hard))


def _open(path: bytes, flags: int) -> int:
    """Opens a file, first creating its parent folders if the file is to be written."""
    if flags & os.O_CREAT and (folder := os.path.dirname(path)):  # noqa: PTH120
        os.makedirs(folder, exist_ok=True)  # noqa: PTH103
    return os.open(path, flags, 0o666)


def _run(start: Start) -> None:
    """Execs the first path that works, as a shell does. Otherwise raises the first error other than "not found"."""
    if OWN_ID in start.variables:
        start.variables[OWN_ID] = b"%d" % os.getpid()
    first = None
    for program in start.programs:
        try:
            os.execve(program, start.words, start.variables)
        except OSError as error:
            first = first or (None if error.errno in (errno.ENOENT, errno.ENOTDIR) else error)
    raise first or OSError(errno.ENOENT, "")


def _serve(requests: socket.socket) -> None:
    """Serves requests until the keeper exits."""

    def in_child(_: object) -> int:
        _become(place, start, answer, streams)
        return 127

    child = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(in_child)
    clone, stack = ctypes.PyDLL(None, use_errno=True).clone, mmap.mmap(-1, _STACK_BYTES, mmap.MAP_PRIVATE)
    top = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(stack)) + _STACK_BYTES)
    while handles := socket.recv_fds(requests, 1, 5)[1]:
        request, answer, *streams = handles
        for each in handles:
            os.set_inheritable(each, False)
        fields = marshal.loads(os.pread(request, os.fstat(request).st_size, 0))
        place, start = Place(*fields[0]), Start(*fields[1])
        if clone(child, top, _CLONE_PARENT | signal.SIGCHLD, None) < 0:
            with suppress(OSError):
                os.write(answer, b"0\n%d %d\n" % (RUNNING, ctypes.get_errno()))
        for each in handles:
            os.close(each)


if __name__ == "__main__":
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT):  # Python changed these handlers.
        signal.signal(ignored, signal.SIG_DFL)
    _serve(socket.socket(fileno=0))
