"""Notifies by email."""

import asyncio
from email import policy, utils
from email.message import EmailMessage

from fluxcrawl.service.crawl_requests import messages
from fluxcrawl.service.crawl_requests.entries import CrawlRequest
from fluxcrawl.service.crawl_requests.sending import SendError, tls_context
from fluxcrawl.service.crawl_requests.settings import MailSettings

_PORTS = {"starttls": 587, "tls": 465, "none": 25}
# The longest line that RFC 5322 allows, so that the link is not broken up by an encoding.
_POLICY = policy.SMTP.clone(max_line_length=998, cte_type="7bit")


class Mail:
    """Sends a request's notification through the operator's SMTP server."""

    def __init__(self, settings: MailSettings, ca_file: str) -> None:
        self._settings = settings
        self._ca_file = ca_file

    async def send(self, request: CrawlRequest, to: str) -> None:
        import aiosmtplib

        settings = self._settings
        if not settings.host:
            raise SendError("The service has no mail server any more.")
        server = aiosmtplib.SMTP(
            hostname=settings.host,
            port=settings.port or _PORTS[settings.security],
            username=settings.user or None,
            password=settings.password or None,
            use_tls=settings.security == "tls",
            start_tls=settings.security == "starttls",
            tls_context=await asyncio.to_thread(tls_context, self._ca_file),
        )
        try:
            await server.connect()
            await server.send_message(self._message(request, to), recipients=[to])
        except aiosmtplib.SMTPRecipientsRefused as error:
            refusal = error.recipients[0]
            message = f"The mail server refused the address, with code {refusal.code}."
            raise SendError(message, refusal.message, lasting=refusal.code >= 500) from None
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            # Even after a code of 5xx, such as for the login: the operator can put that right.
            raise SendError("The mail server did not take the message.", str(error)) from None
        finally:
            server.close()  # No QUIT, whose failure would have an accepted message sent again.

    def _message(self, request: CrawlRequest, to: str) -> EmailMessage:
        sender = self._settings.sender
        message = EmailMessage(_POLICY)
        message["From"], message["To"] = sender, to
        message["Subject"] = messages.subject_line(request)
        message["Date"] = utils.formatdate(request.settled, usegmt=True)
        message["Message-ID"] = f"<{request.id}@{sender.rpartition('@')[2]}>"
        message["Auto-Submitted"] = "auto-generated"  # RFC 3834: no out-of-office replies.
        message.set_content(messages.email_body(request))
        return message
