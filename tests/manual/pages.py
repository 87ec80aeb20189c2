"""The manual's pages as links, anchors and blocks. docs/contributing.md lists the comments."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
PAGES = sorted(str(page.relative_to(ROOT)) for page in PAGES)
_COMMENT = re.compile(r"<!-- (not run|given|input|file|output):?(.*?)-->\s*", re.DOTALL)


@dataclass
class Block:
    line: int
    language: str
    text: str
    marks: dict[str, str]


@cache
def _tokens(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page):
    marks = {}
    for token in _tokens(page):
        if token.type == "html_block" and (comment := _COMMENT.fullmatch(token.content)):
            marks[comment[1]] = comment[2].strip()
        elif token.type == "fence":
            yield Block(token.map[0] + 1, token.info, token.content, marks)
            marks = {}
        else:
            assert not marks, f"{page}: no block follows {marks}"


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]


def links(page):
    return [url for each in _inline(page) if (url := each.attrGet("href") or each.attrGet("src"))]


def code_spans(page):
    return [each.content for each in _inline(page) if each.type == "code_inline"]


def anchors(page):
    """As GitHub makes them."""
    tokens = _tokens(page)
    titles = (tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
