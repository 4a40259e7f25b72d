"""Replaces the inline HTML tags in the library's Markdown with delimiters.

The library writes tags where delimiters would not pair, as in `**a.**b`. It also does so for a
whole page as soon as some emphasis holds a letter outside ASCII.
"""

import re
import unicodedata

_DELIMITERS = {"em": "*", "strong": "**", "del": "~~", "s": "~~", "strike": "~~", "code": ""}
_TAG = re.compile(rf"<(?P<slash>/?)(?P<name>{'|'.join(_DELIMITERS)}|br)>")
_ESCAPE_OR_CODE = r"\\.|(?P<fence>`++).*?(?<!`)(?P=fence)(?!`)"
_TOKEN = re.compile(rf"{_ESCAPE_OR_CODE}|{_TAG.pattern}", re.DOTALL)
_NEXT_CHARACTER = re.compile(r"(?:</?(?!br>)[a-z]{1,6}>){0,9}(.?)")
# A tag that leaves no delimiter may have parted the text of an entity.
_ENTITY_START = re.compile(r"(?<!\\)&(?=#?\w{0,32}$)")
_ENTITY_END = re.compile(r"(?:</?[a-z]{1,6}>|[#\w]){0,40};")
_FINAL_PUNCTUATION = ".,:;?\u3001\u3002\uff0c\uff1a"
_BLOCK_START = re.compile(r"\A(\d{1,9}(?=[.)])|(?=[#>+=-]))")


def without_tags(markdown: str) -> str:
    if not _TAG.search(markdown):
        return markdown
    pieces, position = [" "], 0
    opened: list[tuple[str, int]] = []  # Each open tag's delimiter, and where its pieces start.
    for token in _TOKEN.finditer(markdown):
        if not (name := token["name"]):
            continue
        if text := markdown[position : token.start()]:
            if "&" in text and _ENTITY_END.match(markdown, token.start()):
                text = _ENTITY_START.sub(r"\\&", text)
            pieces.append(text)
        position = token.end()
        if name == "br":
            if not pieces[-1][-1].isspace():
                pieces.append(" ")
        elif not token["slash"]:
            opened.append((_DELIMITERS[name], len(pieces)))
        elif opened:
            delimiter, start = opened.pop()
            is_repeated = any(outer == delimiter for outer, _ in opened)
            after = _NEXT_CHARACTER.match(markdown, position)
            if inside := "".join(pieces[start:]):
                before, following = pieces[start - 1][-1], after[1] if after else ""
                pieces[start:] = [
                    _wrapped(before, inside, following, delimiter * (not is_repeated))
                ]
    return "".join([*pieces[1:], markdown[position:]])


def _wrapped(before: str, inside: str, after: str, delimiter: str) -> str:
    """`inside` between delimiters if they pair (CommonMark 6.2), and else as plain text."""
    core = inside.strip()
    if _is_in_word(after) and inside[-1] in _FINAL_PUNCTUATION:
        core = core.rstrip(_FINAL_PUNCTUATION)
    if core and delimiter and not core.endswith("\\"):
        leading, _, trailing = inside.partition(core)
        before, after = (before + leading)[-1], (trailing + after)[:1]
        opens = _is_in_word(core[0]) or not _is_in_word(before)
        closes = _is_in_word(core[-1]) or not _is_in_word(after)
        if opens and closes and delimiter[0] not in (before, after):
            return f"{leading}{delimiter}{core}{delimiter}{trailing}"
    return _BLOCK_START.sub(r"\1\\", inside)  # It may now stand at the start of a line.


def _is_in_word(character: str) -> bool:
    """Neither a space nor, in CommonMark's wide sense, punctuation."""
    return bool(character.strip()) and unicodedata.category(character)[0] not in "PS"
