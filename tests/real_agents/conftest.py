import os

# They need the agents, and a network of their own: `make test-agents` provides both.
collect_ignore_glob = [] if os.environ.get("BACKSTORY_TEST_AGENTS") else ["test_*.py"]
