"""Parsers as users write them, for better and for worse."""

import ctypes
import os
import re
import sys
from pathlib import Path

from crawlkit import Document


class Obedient:
    """Does what the page says."""

    def parse(self, page):
        order, _, argument = page.content.decode().partition(" ")
        print("chatter on standard output")
        if order == "hang":
            if argument:
                Path(argument).write_text(str(os.getpid()))
            re.match("(a*)*b", "a" * 100)  # Never gives up the interpreter's lock.
        elif order == "crash":
            ctypes.string_at(0)
        elif order == "swell":
            bytearray(4 << 30)
        elif order == "quit":
            sys.exit(3)
        elif order == "raise":
            raise ValueError("not my format")
        elif order == "mistype":
            return Document.of(page, json_ld=[object()])
        return Document.of(page, text=f"read {argument}", links={argument: "Next"})
