"""What ``graphattn demo`` runs: small experiments on the bundled data."""
