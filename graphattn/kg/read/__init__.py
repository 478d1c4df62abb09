"""Readers: each turns one opened file into ``Statements``."""
