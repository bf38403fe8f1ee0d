"""What runs inside an environment. Python 3.7 and later; imports nothing from the orchestrator."""
