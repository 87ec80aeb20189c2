"""E-mail by SMTP, on a connection for each mail."""

from contextlib import closing, suppress
from email.errors import MessageError
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate

import aiosmtplib

from headway.engine.delivery.failure import AttemptFailed, CallFailed
from headway.engine.delivery.filling import Filled
from headway.engine.delivery.guard import Guard
from headway.engine.delivery.senders.tls import context_for
from headway.model.settings import Settings
from headway.rules.calls import Answer

RECIPIENTS_MAX = 100
HEADER_CHARACTERS_MAX = 8000

_POLICY = SMTP.clone(cte_type="7bit")


class Client:
    def __init__(self, guard: Guard, settings: Settings) -> None:
        self._guard = guard

    async def close(self) -> None:
        """No connection outlasts its mail."""

    async def send(self, call: Filled) -> Answer:
        mail, host, tls = _compose(call), call.text("host"), call.options["tls"]
        context = None if tls == "none" else await context_for(call.texts)
        with closing(await self._guard.connect(host, call.options["port"])) as connection:
            client = aiosmtplib.SMTP(
                hostname=host,
                sock=connection.dup(),  # The event loop closes this one.
                local_hostname=_domain_of(mail),
                timeout=None,
                use_tls=tls == "implicit",
                start_tls=tls == "starttls",
                tls_context=context,
                username=call.texts.get("username"),
                password=call.text("password") if "username" in call.texts else None,
            )
            try:
                await client.connect()
                refused, _ = await client.send_message(mail)
                # The mail is taken, whatever becomes of the goodbye.
                with suppress(aiosmtplib.SMTPException, OSError):
                    await client.quit(timeout=0.2)
            except aiosmtplib.SMTPException as error:
                raise _translated(error) from None
            finally:
                client.close()
        if refused:
            raise CallFailed(f"the mail went to the other recipients, not to {', '.join(refused)}")
        return Answer()


def _translated(error: aiosmtplib.SMTPException) -> CallFailed:
    if isinstance(error, OSError):
        return AttemptFailed(f"the SMTP connection broke: {error.message}")
    replies = getattr(error, "recipients", [error])
    codes = [getattr(reply, "code", 500) for reply in replies]
    kind = CallFailed if min(codes) >= 500 else AttemptFailed
    code = f"{codes[0]} " if hasattr(replies[0], "code") else ""
    return kind(f"the SMTP server refused the mail: {code}{replies[0].message}")


def _compose(call: Filled) -> EmailMessage:
    mail = EmailMessage(_POLICY)
    for name in ("from", "to", "cc", "bcc", "subject"):
        if value := call.text(name).strip():
            _set_header(mail, name, value, call.shown(name))
    if len(getattr(mail["From"], "addresses", ())) != 1:
        raise CallFailed("from: must be one address")
    count = sum(len(mail[name].addresses) for name in ("To", "Cc", "Bcc") if name in mail)
    if not 0 < count <= RECIPIENTS_MAX:
        raise CallFailed(f"a mail has 1 to {RECIPIENTS_MAX} recipients, not {count}")
    mail["Date"] = formatdate(usegmt=True)
    mail["Message-ID"] = f"<{call.id}@{_domain_of(mail)}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(call.text("body"), subtype="html" if call.options["html"] else "plain")
    return mail


def _set_header(mail: EmailMessage, name: str, value: str, shown: str) -> None:
    if len(value) > HEADER_CHARACTERS_MAX:
        raise CallFailed(f"{name}: is over {HEADER_CHARACTERS_MAX} characters long")
    if name == "subject":
        # An encoded word could bring in a line break. A zero-width space keeps it as text.
        mail["Subject"] = " ".join(value.splitlines()).replace("=?", "=\u200b?")
        return
    wrong = CallFailed(f"{name}: {shown[:200]!r} is not a list of addresses with commas")
    try:
        mail[name.title()] = value.rstrip(", ")
    except (ValueError, IndexError, AttributeError, MessageError):
        raise wrong from None
    header = mail[name]
    whole = all(address.username and address.domain for address in header.addresses)
    # The parser passes over what it cannot read, which would drop a recipient.
    if not (whole and header.isprintable()) or header.count("@") < value.count("@"):
        raise wrong


def _domain_of(mail: EmailMessage) -> str:
    return str(mail["From"].addresses[0].domain.encode("idna"), "ascii")
