"""The services that notices go to, through Apprise. No message or log line may hold a part of a URL."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from tabscope.core import extras
from tabscope.core.errors import InputError
from tabscope.monitor.outbox import Notice
from tabscope.report.options import option
from tabscope.tables.options import Secret

VARIABLE = "TABSCOPE_NOTIFY"

_ROUNDS = 100_000  # of the hash, so that a weak password cannot be guessed quickly from a state
# Apprise waits 4 seconds for an answer. A service that took longer would get the notice again.
_SECONDS_FOR_AN_ANSWER = 15.0
_LONGEST_CAUSE = 200

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


class _Muting:
    """A factory of log records that empties those made while a URL is in use, and no others.

    The libraries beneath Apprise log whole URLs, each under its own name, and some from other threads.
    """

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __call__(self, *arguments: Any, **keywords: Any) -> logging.LogRecord:
        record: logging.LogRecord = self._inner(*arguments, **keywords)
        warnings = _warnings.get()
        if warnings is not None:
            if record.name == "apprise" and record.levelno >= logging.WARNING:
                warnings.append(record.getMessage())
            record.msg, record.args, record.exc_info, record.stack_info = "", (), None, None
            record.levelno = logging.NOTSET - 1  # which is below what any handler takes
        return record


@contextmanager
def _muted() -> Iterator[list[str]]:
    """Keep what is logged in the block out of every log, and give Apprise's warnings."""
    factory = logging.getLogRecordFactory()
    if not isinstance(factory, _Muting):
        logging.setLogRecordFactory(_Muting(factory))
    warnings: list[str] = []
    token = _warnings.set(warnings)
    try:
        yield warnings
    finally:
        _warnings.reset(token)


def _service_of(url: str) -> Any:
    """Apprise's object for a URL, or None if it knows no such service."""
    apprise = extras.require("apprise", "notify")
    with _muted():
        try:
            return apprise.Apprise.instantiate(url)
        except Exception:  # its message may quote the URL
            return None


def _without_any_part(message: str, url: str) -> str:
    rest = url.partition("://")[2]
    parts = set(re.findall(r"[^\W_]+", f"{rest} {unquote(rest)}"))
    for part in sorted(parts, key=len, reverse=True):
        pattern = re.escape(part) if len(part) > 3 else rf"\b{re.escape(part)}\b"
        message = re.sub(pattern, "*", message, flags=re.IGNORECASE)
    return message


@dataclass(frozen=True)
class Recipient:
    """One URL. A copy that was pickled has lost it."""

    name: str  # its place among the URLs, and its kind of service
    digest: str
    url: Secret

    def send(self, notice: Notice) -> str | None:
        """Send one notice. If that fails, give the cause as a sentence."""
        url, apprise = self.url.reveal(), extras.require("apprise", "notify")
        service = _service_of(url)
        if service is None:
            return "A copy of a monitor does not have its URLs."
        if service.socket_read_timeout == apprise.URLBase.socket_read_timeout:
            service.socket_read_timeout = _SECONDS_FOR_AN_ANSWER
        with _muted() as warnings:
            is_sent = apprise.Apprise(service).notify(
                body=notice.body,
                title=notice.title,
                notify_type="failure" if notice.kind == "alarm" else "success",
                body_format="text",  # so that Apprise escapes it for a service that reads markup
            )
        if is_sent:
            return None
        cause = _without_any_part(next(iter(warnings), "It did not answer"), url)
        return cause[:_LONGEST_CAUSE].rstrip(". ") + "."


def checked_urls(notify: str | Sequence[str] | None) -> list[Secret]:
    """Those that the user gave or else those of the environment, each once. Any entry may hold several."""
    where = VARIABLE if notify is None else option("notify")
    if notify is None:
        notify = os.environ.get(VARIABLE, "").strip() or []
    entries = [notify] if isinstance(notify, str) else list(notify)
    if not entries:
        return []
    extras.require("apprise", "notify")
    parse = extras.require("apprise.utils.parse", "notify")
    urls = [url for entry in entries for url in parse.parse_urls(str(entry)) or [""]]
    for number, url in enumerate(urls, start=1):
        if _service_of(url) is None:
            raise InputError(
                f"URL {number} of {where} is none that Apprise can send to. It is not shown, since "
                "it may hold a token. A plain webhook is json://HOST/PATH, or jsons:// for HTTPS."
            )
    return [Secret(url) for url in dict.fromkeys(urls)]


def recipients_of(urls: Sequence[Secret], salt: str) -> list[Recipient]:
    """From URLs that have been checked."""
    recipients = []
    for number, url in enumerate(urls, start=1):
        written = url.reveal().encode(errors="surrogatepass")
        recipients.append(
            Recipient(
                name=f"URL {number} ({_service_of(url.reveal()).service_name})",
                digest=hashlib.pbkdf2_hmac("sha256", written, salt.encode(), _ROUNDS).hex()[:16],
                url=url,
            )
        )
    return recipients
