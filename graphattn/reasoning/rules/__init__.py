"""Rules as evidence: mining path rules, applying them, and applying the user's own."""
