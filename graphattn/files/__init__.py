"""Bytes, text and tables, as graphs, rules and labels are all read and written."""
