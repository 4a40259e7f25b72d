import pytest

from fluxcrawl.service.crawl_requests import plan
from fluxcrawl.service.crawl_requests.entries import ResultContents
from fluxcrawl.service.crawl_requests.mail import Mail
from fluxcrawl.service.crawl_requests.sending import SendError
from fluxcrawl.service.crawl_requests.settings import MailSettings
from tests.service.crawl_requests.receivers import Mailbox
from tests.service.crawl_requests.test_plan import REQUEST

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
FAILED = plan.failed(
    REQUEST, plan.CrawlStatus(failure="Café\r\nBcc: other@example.org"), ResultContents(), 0
)


async def send(config):
    mail = Mail(MailSettings.read(config), config["http.tls.ca.file"])
    await mail.send(FAILED, "reader@example.org")


@pytest.mark.parametrize("security", ["tls", "none"])
async def test_a_reason_stays_in_the_body(tmp_path, security):
    with Mailbox(tmp_path, security) as mailbox:
        await send(mailbox.config)
    [message] = mailbox.to("reader@example.org")
    assert "Bcc" not in message
    assert "Café" in message.get_content()


@pytest.mark.parametrize(
    ("offered", "change"),
    [
        ("none", {"service.mail.security": "starttls"}),
        ("starttls", {"http.tls.ca.file": ""}),
        ("starttls", {"service.mail.password": "wrong"}),
    ],
)
async def test_nothing_is_sent_without_trust_but_it_may_be_retried(tmp_path, offered, change):
    with Mailbox(tmp_path, offered) as mailbox, pytest.raises(SendError) as caught:
        await send(mailbox.config | change)
    assert not caught.value.lasting
    assert mailbox.messages == []
