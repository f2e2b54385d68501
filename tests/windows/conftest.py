import os

# They need Wine, and Windows' Python in it: `make test-windows` provides both.
collect_ignore_glob = [] if os.environ.get("BACKSTORY_TEST_WINE") else ["test_*.py"]
