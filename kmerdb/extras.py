"""Optional libraries, and what to say when one is absent."""

import importlib
from types import ModuleType

from kmerdb.errors import KmerdbError

_EXTRA_OF = {"h5py": "omamer", "hdf5plugin": "omamer", "matplotlib": "plots", "sklearn": "train"}


def optional(module: str, purpose: str) -> ModuleType:
    """Import a module of an extra. `purpose` completes "... needs a library"."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ImportError:
        raise KmerdbError(
            f"{purpose} needs {package}: pip install 'kmerdb-protein[{_EXTRA_OF[package]}]'"
        ) from None
