"""Faults that a user can mend. The command prints each as one line."""


class KmerdbError(Exception):
    """Base of every fault that kmerdb reports on purpose."""


class InputError(KmerdbError):
    """An input file or option cannot be used."""


class DatabaseError(KmerdbError):
    """A file is no kmerdb database, or lacks what the request needs."""


class DamageError(DatabaseError):
    """A database contradicts its own format."""
