"""Writers: each turns ``Statements`` into pieces of text."""
