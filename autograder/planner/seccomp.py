"""The system calls that an answer may make under Landlock. Any other fails with EPERM.

Left out on purpose: sockets, signals to any process, ptrace, changes to a file's mode, owner, times or attributes,
`truncate`, System V and POSIX IPC, keys, `memfd_create`, io_uring, namespaces, and leaving the process group.
"""

import errno
import fcntl
import os
import socket
import stat
import termios
from collections.abc import Iterator
from typing import Any

_ALLOWED = """
    read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile close close_range
    dup dup2 dup3 pipe pipe2 eventfd2 flock fsync fdatasync ftruncate fadvise64
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64
    getcwd chdir fchdir rename renameat renameat2 unlink unlinkat rmdir
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait
    sendto recvfrom shutdown getsockname getpeername getsockopt
    brk mmap mremap munmap mprotect madvise msync membarrier
    fork vfork execve wait4 waitid exit exit_group arch_prctl set_tid_address set_robust_list rseq futex
    rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack restart_syscall
    alarm pause getitimer setitimer nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times
    getpid getppid gettid getpgrp getuid geteuid getresuid getgid getegid getresgid getgroups
    getrlimit getrusage getrandom getcpu sched_getaffinity sched_yield sysinfo uname
"""
# Their arguments are in memory, where a filter cannot look. On ENOSYS, the C library uses the older call.
_UNSEEN = ("clone3", "openat2")
_IOCTLS = ("TCGETS", "TIOCGWINSZ", "FIOCLEX", "FIONCLEX", "FIONBIO", "FIONREAD")
_FCNTLS = ("F_DUPFD", "F_DUPFD_CLOEXEC", "F_GETFD", "F_SETFD", "F_GETFL", "F_SETFL", "F_GETLK", "F_SETLK", "F_SETLKW")
_CLONE_FILES, _CLONE_THREAD, _CLONE_NAMESPACES = 0x400, 0x10000, 0x7E020000
_PR_SET_SECCOMP = 22
_INT = 0xFFFFFFFF

Condition = tuple[int, int, int]  # an argument's position, a mask, and the value of the masked bits


def answer_filter() -> Any:
    """Return a filter that is ready to `load()`.

    A call made through another processor's interface kills the process.
    """
    import pyseccomp  # which fails without libseccomp, and only Landlock needs that

    rules = pyseccomp.SyscallFilter(pyseccomp.ERRNO(errno.EPERM))
    rules.set_attr(pyseccomp.Attr.ACT_BADARCH, pyseccomp.KILL_PROCESS)
    for name in _UNSEEN:
        rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), name)
    for name in _ALLOWED.split():
        rules.add_rule(pyseccomp.ALLOW, name)
    for name, conditions in _allowed_if():
        arguments = (pyseccomp.Arg(position, pyseccomp.MASKED_EQ, mask, value) for position, mask, value in conditions)
        rules.add_rule(pyseccomp.ALLOW, name, *arguments)
    return rules


def _allowed_if() -> Iterator[tuple[str, list[Condition]]]:
    for name, flags in (("open", 1), ("openat", 2)):
        # Landlock checks nothing of a file opened for neither reading nor writing, and lets a reader truncate.
        yield name, [(flags, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY)]
        yield from ((name, [(flags, os.O_ACCMODE, mode)]) for mode in (os.O_WRONLY, os.O_RDWR))
    for name, mode in (("mkdir", 1), ("mkdirat", 2)):  # the server must be able to measure every folder
        yield name, [(mode, stat.S_IRWXU, stat.S_IRWXU)]
    yield from (("ioctl", [(1, _INT, getattr(termios, request))]) for request in _IOCTLS)
    yield from (("fcntl", [(1, _INT, getattr(fcntl, command))]) for command in _FCNTLS)
    # A pair of datagram sockets could send to any address.
    yield "socketpair", [(0, _INT, socket.AF_UNIX), (1, 0xF, socket.SOCK_STREAM)]
    yield "prctl", [(0, _INT, _PR_SET_SECCOMP)]  # a further filter, which can only take calls away
    yield "prlimit64", [(0, _INT, 0)]  # its own limits
    # A thread shares its process's open files, where the server counts them.
    thread = _CLONE_THREAD | _CLONE_FILES
    yield "clone", [(0, _CLONE_NAMESPACES | _CLONE_THREAD, 0)]
    yield "clone", [(0, _CLONE_NAMESPACES | thread, thread)]
