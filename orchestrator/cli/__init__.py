"""Parses commands. Each imports its heavy libraries only when it runs."""
