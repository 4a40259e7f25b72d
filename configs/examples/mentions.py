import logging

from crawlkit import Document
from topology import Bolt, Settings, setting

log = logging.getLogger("mentions")


class MentionSettings(Settings):
    word: str = setting("mentions.word", "storm", "The word to look for, in any letter case.")


class Mentions(Bolt):
    settings: MentionSettings

    def process(self, page: Document) -> None:
        if count := page.text.lower().count(self.settings.word.lower()):
            log.warning("%s mentions %r %d times", page.url, self.settings.word, count)
