"""A `postgresql://` URL, taken apart so that its password is never shown."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from backstory.errors import Misconfigured

# The URL may override each of these.
_DEFAULTS = {
    "fallback_application_name": "backstory",
    "connect_timeout": 3,
    # A server that has vanished is given up after about half a minute, not two hours.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# With an @ anywhere else, libpq would read part of a password as a name, and quote it in errors.
_UNAMBIGUOUS = re.compile(r"([^@/?]*@)?[^@\0]*")


def connection_settings(url: str) -> dict[str, Any]:
    rest = url.partition("://")[2].strip()
    try:
        given: dict[str, Any] = conninfo_to_dict(f"postgresql://{rest}")
    except (psycopg.Error, UnicodeError):
        # Not raised from here: libpq's complaint quotes the URL, and would stay attached.
        pass
    else:
        if _UNAMBIGUOUS.fullmatch(rest) and _names_are_plausible(given):
            return _DEFAULTS | given | {"client_encoding": "UTF8"}
    raise Misconfigured(
        "The PostgreSQL URL is malformed. It is not shown, since it may hold a password.",
        "Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any @ / ? % & or space in the "
        "password percent-encoded (@ is %40), or put the password in PGPASSWORD.",
    )


def shown(settings: dict[str, Any]) -> str:
    user = f"{settings['user']}@" if "user" in settings else ""
    port = f":{settings['port']}" if "port" in settings else ""
    return f"postgresql://{user}{settings.get('host', '')}{port}/{settings.get('dbname', '')}"


def _names_are_plausible(given: dict[str, Any]) -> bool:
    others = (value for name, value in given.items() if not name.endswith("password"))
    return bool(re.fullmatch(r"[\d,]*", given.get("port", ""))) and not any(
        "password=" in value.lower() for value in others
    )
