"""Shut a refereed process in with its memory and one socket, so that it has nowhere else to keep or send anything.

It can read files. It cannot write one, start a process, share memory, or open a pipe or a socket.
"""

import ctypes
import errno
import functools
import mmap
import os
import struct
import tempfile

_ALLOWED = """
    read pread64 write writev lseek close recvfrom sendto
    stat lstat fstat newfstatat statx access faccessat faccessat2 readlink readlinkat getdents64 getcwd
    brk mremap munmap mprotect madvise futex set_robust_list rseq exit exit_group
    rt_sigaction rt_sigprocmask rt_sigreturn restart_syscall setitimer nanosleep clock_nanosleep clock_gettime
    getpid gettid getuid geteuid getgid getegid getrusage getrandom sched_getaffinity sched_yield sysinfo uname
"""
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_MODE_FILTER = 22, 38, 2
_CLONE_THREAD = 0x10000
_INSTRUCTION_BYTES = 8


@functools.cache
def compiled_seal() -> bytes:
    """Return the seccomp filter as a BPF program, or nothing if this machine lacks libseccomp."""
    try:
        import pyseccomp
    except RuntimeError:
        return b""
    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    for name in _ALLOWED.split():
        rules.add_rule(pyseccomp.ALLOW, name)
    changing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    rules.add_rule(pyseccomp.ALLOW, "openat", pyseccomp.Arg(2, pyseccomp.MASKED_EQ, changing, os.O_RDONLY))
    rules.add_rule(pyseccomp.ALLOW, "mmap", pyseccomp.Arg(3, pyseccomp.MASKED_EQ, mmap.MAP_SHARED, 0))
    rules.add_rule(pyseccomp.ALLOW, "clone", pyseccomp.Arg(0, pyseccomp.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "clone3")  # so that the C library uses `clone`
    with tempfile.TemporaryFile() as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def seal(program: bytes) -> None:
    """Put this process under the filter, for good."""
    libc, instructions = ctypes.CDLL(None, use_errno=True), ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // _INSTRUCTION_BYTES, ctypes.addressof(instructions))
    libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # under Landlock it is set already
    if libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), described):
        raise OSError(ctypes.get_errno(), "the kernel refused a seccomp filter")
