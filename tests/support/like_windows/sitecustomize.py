"""On PYTHONPATH, this holds fedta and Lava to the rules of Windows, in every process.

Other libraries keep the Unix calls, since they are Unix builds and know it.
"""

import builtins
import multiprocessing
import os
import re
import signal
import sys
import warnings

import psutil

HELD = ("fedta", "lava", "__main__", "__mp_main__")
MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios"}
CALLS = {
    os: "chown fchmod fork getegid geteuid getgid getloadavg getpgid getpgrp getuid killpg mkfifo nice pipe2 "
    "sched_getaffinity setpgid setpgrp setsid statvfs sysconf uname wait WNOHANG O_CLOEXEC O_DIRECTORY O_NONBLOCK",
    signal: "alarm pause pthread_kill setitimer SIGALRM SIGCHLD SIGHUP SIGKILL SIGPIPE SIGQUIT SIGSTOP SIGUSR1",
}


def caller_is_held():
    return sys._getframe(2).f_globals.get("__name__", "").startswith(HELD)


def take_away(module, names):
    taken = {name: vars(module).pop(name) for name in names if name in vars(module)}

    def for_others(name):
        if name not in taken or caller_is_held():
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return taken[name]

    module.__getattr__ = for_others


def import_unless_unix(name, *arguments, real=builtins.__import__, **options):
    if name in MODULES and caller_is_held():
        raise ModuleNotFoundError(f"No module named {name!r}", name=name)
    return real(name, *arguments, **options)


def check_files(event, arguments):
    if event in ("open", "os.mkdir") and isinstance(arguments[0], str) and re.search(r'[<>:"|?*]', arguments[0]):
        raise OSError(22, "Windows forbids this name", arguments[0])
    if event in ("os.rename", "os.remove") and sys.platform == "linux":
        paths = {os.path.realpath(path) for path in arguments[:2] if isinstance(path, str)}
        process = psutil.Process()
        with open("/proc/self/maps", encoding="utf-8") as maps:  # noqa: PTH123
            busy = {line.split(maxsplit=5)[-1].strip() for line in maps} | {file.path for file in process.open_files()}
        if paths & busy:
            raise PermissionError(13, "Windows refuses while the file is open or mapped", arguments[0])


multiprocessing.set_start_method("spawn")
multiprocessing.set_start_method = lambda method, force=False: None  # Lava asks for fork, except on Windows
os.environ["NUMBA_THREADING_LAYER"] = "workqueue"  # all that numba has without OpenMP, as on macOS
warnings.filterwarnings("error", category=EncodingWarning, module="fedta")  # needs PYTHONWARNDEFAULTENCODING
builtins.__import__ = import_unless_unix
sys.addaudithook(check_files)
for module, names in CALLS.items():
    take_away(module, names.split())
