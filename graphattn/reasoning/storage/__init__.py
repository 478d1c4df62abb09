"""Model folders, of this format and of earlier ones."""
