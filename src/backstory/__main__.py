"""The `backstory` command."""

import gc
import io
import os
import sys


def main() -> None:
    # Searches multiply small matrices, where BLAS's threads cost more than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if "hook" in sys.argv:
        from backstory.hooks import command

        if command.is_hook_command(sys.argv[1:]):
            command.run(sys.argv[1:])
            return
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # Imports and searches make many short-lived objects, and hardly any cycles.
    gc.set_threshold(50_000)
    # A thread that reads the database waits this long after each statement, if another is busy.
    sys.setswitchinterval(0.0005)
    from backstory.cli import cli

    try:
        # On Windows, Click would expand `*`, `~` and `%NAME%` in the text of a note or query.
        cli(prog_name="backstory", windows_expand_args=False)
    finally:
        # Otherwise the interpreter looks through everything for garbage as it exits.
        gc.freeze()


if __name__ == "__main__":
    main()
