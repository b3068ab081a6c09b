"""The one place that sets numba's options and finds a folder for compiled code.

Compiled functions run without numba's reference counting, whose atomic counters on shared
arrays would make threads wait for each other. So they allocate nothing: callers pass in
outputs and scratch space.
"""

import functools
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_IMPORT = re.compile(rb"^from (kmerdb[\w.]*) import", re.MULTILINE)
_INSTALL_FOLDER = Path(__file__).parents[2]

if binding.get_process_triple().startswith("x86_64"):
    # LLVM would turn kernels' conditional moves into branches, which their data mispredict.
    binding.set_option("kmerdb", "-x86-cmov-converter=false")


def step(function: Function) -> Function:
    """Compile a part of a kernel. It is inlined into its callers; Python cannot call it."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast(Function, compiled)


@intrinsic  # type: ignore[untyped-decorator]
def never_inline(_: Any) -> Any:
    """Called in a step, keeps it a function of its own: its loop then has all the registers."""

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        builder.function.attributes.discard("alwaysinline")
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return numba.types.void(), generate


def kernel(function: Function) -> Function:
    """Compile a function that Python or other kernels call, and keep the code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    if root := _cache_root():
        users_folder = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(root / _fingerprint(function.__module__))
        try:
            compiled.enable_caching()
        finally:
            numba.config.CACHE_DIR = users_folder
        # Loading would first import all that compiling needs, a third of a short command's time.
        cache = compiled._cache
        cache.load_overload = getattr(cache, "_load_overload", cache.load_overload)
    return cast(Function, compiled)


@functools.cache
def _fingerprint(module: str) -> str:
    """Changes with the CPU and with any source that the module's code could have inlined."""
    source = _INSTALL_FOLDER.joinpath(*module.split(".")).with_suffix(".py")
    text = source.read_bytes() if source.exists() else module.encode()
    imported = [_fingerprint(name.decode()) for name in _IMPORT.findall(text)]
    context = [*imported, binding.get_host_cpu_name(), numba.__version__, sys.version]
    return hashlib.sha256(text + "".join(context).encode()).hexdigest()[:16]


@functools.cache
def _cache_root() -> Path | None:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if _is_writable(preferred := Path(numba.config.CACHE_DIR or user_cache, "kmerdb")):
        return preferred
    # Cached code is executed, so a folder among other users' must be ours alone.
    shared = Path(tempfile.gettempdir(), f"kmerdb-{os.getuid()}")
    if _is_writable(shared):
        status = shared.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            return shared
    return None


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK)
