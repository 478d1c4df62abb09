"""What a long job needs: a limit, a progress report, and a machine."""
