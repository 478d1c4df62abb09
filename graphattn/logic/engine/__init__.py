"""Facts as rows of integers, and the loops that find and join them. Nothing here knows a name."""
