"""Conversions to and from other libraries, one a module, so that each loads only its own."""
