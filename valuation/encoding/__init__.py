"""From tables to rows of scaled numbers."""
