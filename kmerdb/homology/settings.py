"""Choices that the commands offer. This module imports nothing heavy."""

from enum import StrEnum


class Engine(StrEnum):
    HHSEARCH = "hhsearch"
    HHBLITS = "hhblits"
    HMMER = "hmmer"


class Kernel(StrEnum):
    PERCEPTRON = "perceptron"
    RBF = "rbf"
