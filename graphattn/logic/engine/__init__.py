"""Datalog over integers: a program's clauses, joined round by round into a store of facts."""
