"""One name for a remote, however its address is spelled."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from glob import glob
from pathlib import Path

_URL = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+.-]*)://(?:.*@)?(?P<host>[^/:@]+)(?::\d*)?/(?P<path>[^?#]+)", re.I
)
# A one-letter host would be a Windows drive.
_SCP_STYLE = re.compile(r"(?:[^/]*@)?(?P<host>[^/\\:@]{2,}):(?!//)(?P<path>[^?#]+)")
# Hosts whose SSH and HTTPS addresses differ by more than the scheme.
_SPELLINGS = (
    (r"^(?:www|ssh|altssh)\.(github\.com|gitlab\.com|bitbucket\.org)/", r"\1/"),
    (
        r"^(?:ssh\.dev\.azure|vs-ssh\.visualstudio)\.com/v3/([^/]+/[^/]+)/",
        r"dev.azure.com/\1/_git/",
    ),
    (r"^([^/.]+)\.visualstudio\.com/(?:defaultcollection/)?", r"dev.azure.com/\1/"),
    (r"^(dev\.azure\.com/[^/]+)/_git/([^/]+)$", r"\1/\2/_git/\2"),
)
# A tunnel's `localhost`, or a bare address, says less than the alias does.
_DOMAIN = re.compile(r"[\w.-]+\.[a-z][\w-]*")
_INCLUDE_DEPTH = 4


def normalise_remote(url: str) -> str | None:
    """`host/owner/name`, with no credentials; None for a local path."""
    found = _URL.match(url.strip()) or _SCP_STYLE.match(url.strip())
    if not found:
        return None
    host = found["host"].lower()
    if "ssh" in found.groupdict().get("scheme", "ssh").lower():
        host = _host_behind(host)
    name = f"{host}/{found['path'].strip('/')}".lower().removesuffix(".git")
    for spelling, usual in _SPELLINGS:
        name = re.sub(spelling, usual, name)
    return name


def _host_behind(alias: str) -> str:
    """Read from the user's SSH settings, since `ssh -G` may run commands and look up names."""
    applies = True
    for keyword, *values in _ssh_settings("config", _INCLUDE_DEPTH):
        if keyword == "host":
            fitting = [one for one in values if fnmatch(alias, one.removeprefix("!"))]
            applies = bool(fitting) and not any(one.startswith("!") for one in fitting)
        elif keyword == "match":
            applies = False
        elif keyword == "hostname" and applies and values:
            host = values[0].replace("%h", alias)
            return host if _DOMAIN.fullmatch(host) else alias
    return alias


def _ssh_settings(pattern: str, depth: int) -> Iterator[list[str]]:
    """The words of each line, in lower case, with included files in their place."""
    with suppress(OSError, RuntimeError, ValueError):
        # Path.glob takes no absolute pattern.
        for file in sorted(glob(str(Path("~/.ssh").expanduser() / Path(pattern).expanduser()))):  # noqa: PTH207
            for line in Path(file).read_text("utf-8-sig", "replace").splitlines():
                if not (found := re.match(r"\s*(host|hostname|match|include)[\s=]+", line, re.I)):
                    continue
                keyword, values = found[1].lower(), shlex.split(line[found.end() :], comments=True)
                if keyword != "include":
                    yield [keyword, *map(str.lower, values)]
                elif depth:
                    for included in values:
                        yield from _ssh_settings(included, depth - 1)
