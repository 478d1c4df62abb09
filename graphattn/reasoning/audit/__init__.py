"""What is wrong in a graph: violations, unlikely statements, duplicates and outliers."""
