"""Path rules: mining them, applying them, and writing them as text."""
