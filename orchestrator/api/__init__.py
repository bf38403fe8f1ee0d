"""The public functions: each loads its sources, then calls the analysis."""
