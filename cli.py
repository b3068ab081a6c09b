#!/usr/bin/env python3
"""Run kmerdb from a checkout."""

from kmerdb.commands.app import main

if __name__ == "__main__":
    main()
