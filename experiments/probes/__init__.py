"""Small measurements of the machine that explain the scenarios."""
