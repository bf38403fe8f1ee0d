"""The training jobs. Each has `run(request)`, and a file in the catalog."""
