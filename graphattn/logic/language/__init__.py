"""The text of rules and the objects that stand for it. Nothing here knows a graph."""
