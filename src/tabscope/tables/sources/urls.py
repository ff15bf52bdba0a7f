"""A database's URL, as SQLAlchemy writes it. No message may quote one, since it holds a password."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

from tabscope.core.errors import InputError

_KINDS = {"sqlite": "sqlite", "duckdb": "duckdb", "postgresql": "postgresql"}
_KINDS["postgres"] = "postgresql"
_EXAMPLES = "sqlite:////data/log.db, duckdb:///log.duckdb or postgresql://user@host:5432/name"
# A password need not be percent-encoded, so it ends at the first @ after which the rest makes sense.
_SERVER = re.compile(
    r"(?s)(?:(?P<user>[^:/?]*)(?::(?P<password>.*?))?@)??"
    r"(?P<host>\[[\w:.%]+\]|[\w.%-]*)(?::(?P<port>\d+))?"
    r"(?:/(?P<dbname>[^?@]*))?(?:\?(?P<query>\w+=.*)?)?"
)


@dataclass(frozen=True, repr=False)
class Url:
    """``kind`` is sqlite, duckdb or postgresql, and ``rest`` is what follows the two slashes."""

    kind: str
    rest: str

    @classmethod
    def of(cls, written: str) -> "Url":
        """The name of a driver, as in ``postgresql+psycopg2``, is passed over."""
        found = re.fullmatch(r"(?s)(\w+)(?:\+\w+)?://(.*)", written.strip())
        if not found or found[1].lower() not in _KINDS:
            raise InputError(
                f"The database must be a URL of SQLite, DuckDB or PostgreSQL, such as {_EXAMPLES}."
            )
        return cls(_KINDS[found[1].lower()], found[2])

    def file(self) -> Path | None:
        """The file of an SQLite or DuckDB database, or None for one in memory."""
        written = self.rest.partition("?")[0]
        if written in ("", "/", "/:memory:"):
            return None
        if not written.startswith("/"):
            raise InputError(f"A database file follows three slashes, as in {_EXAMPLES}.")
        path = Path(written[1:].removeprefix("file:"))
        for spelling in (path, Path(unquote(str(path)))):
            if spelling.is_file():
                return spelling.absolute()
        raise InputError(f"The database {path} does not exist. A full path takes four slashes.")

    def for_libpq(self) -> str:
        """The URL of a server, with every part encoded."""
        settings = {"connect_timeout": "15"} | self._settings()
        return "postgresql://?" + "&".join(f"{k}={quote(v, safe='')}" for k, v in settings.items())

    def hidden_in(self, message: str) -> str:
        """A driver's message without the password, however that is spelt."""
        secrets = [value for key, value in self._settings().items() if "password" in key]
        # Where the URL can be cut in two ways, a piece of the password may be taken for the host.
        if self.rest.count("@") > 1 and ":" in self.rest.partition("@")[0]:
            pieces = re.split("[@/?:=&]", self.rest.partition("@")[2].rpartition("@")[0])
            secrets += [piece for piece in pieces if len(piece) > 2]
        spellings = {spelt for secret in secrets for spelt in (secret, quote(secret, safe=""))}
        for secret in sorted(filter(None, spellings), key=len, reverse=True):
            message = message.replace(secret, "***")
        return message

    def _settings(self) -> dict[str, str]:
        if self.kind != "postgresql":
            return {}
        found = _SERVER.fullmatch(self.rest)
        if not found:
            raise InputError(f"The database's URL cannot be read. Write it as in {_EXAMPLES}.")
        settings = {key: unquote(value) for key, value in found.groupdict().items() if value}
        settings.pop("query", None)
        if "host" in settings:
            settings["host"] = settings["host"].strip("[]")
        for pair in re.split(r"&(?=[a-z_]+=)", found["query"]) if found["query"] else ():
            key, _, value = pair.partition("=")
            settings[key.lower()] = unquote_plus(value)
        return settings
