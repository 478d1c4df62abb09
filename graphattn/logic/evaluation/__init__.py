"""Running a program: its clauses are joined round by round into the store of facts."""
