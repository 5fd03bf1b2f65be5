"""The manual's pages, taken apart into code blocks, links and anchors."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


class Block(NamedTuple):
    language: str
    marks: list[str]  # The words after the language.
    text: str
    start: int  # The lines of its text in the page, as a slice.
    stop: int


class Page:
    def __init__(self, path):
        self.path = path
        self.name = path.relative_to(ROOT).as_posix() if path.is_relative_to(ROOT) else path.name
        self._tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text())
        self._inline = [child for token in self._tokens for child in token.children or ()]

    def __str__(self):
        return self.name

    def blocks(self, *languages):
        """The code blocks in these languages, or all. One that is only indented has no language."""
        found = []
        for token in self._tokens:
            if token.type in ("fence", "code_block"):
                language, *marks = token.info.split() or [""]
                start, stop = token.map
                found.append(Block(language, marks, token.content, start + 1, stop - 1))
        return [block for block in found if block.language in languages or not languages]

    def code_spans(self):
        return [token.content for token in self._inline if token.type == "code_inline"]

    def links(self):
        links = [each.attrs.get("href") or each.attrs.get("src") for each in self._inline]
        html = [each.content for each in self._tokens + self._inline if "html" in each.type]
        return [*filter(None, links), *re.findall(r'(?:href|src)="([^"]*)"', " ".join(html))]

    def anchors(self):
        """The headings' names in links, by GitHub's rules."""
        seen, anchors = Counter(), set()
        for opening, heading in zip(self._tokens, self._tokens[1:], strict=False):
            if opening.type == "heading_open":
                words = "".join(child.content for child in heading.children)
                name = re.sub(r"[^\w\- ]", "", words.lower()).replace(" ", "-")
                anchors.add(f"{name}-{seen[name]}" if seen[name] else name)
                seen[name] += 1
        return anchors

    def rewrite(self, texts):
        """Gives blocks new texts."""
        lines = self.path.read_text().splitlines(keepends=True)
        for block, text in sorted(texts, key=lambda pair: -pair[0].start):
            lines[block.start : block.stop] = [f"{text}\n"]
        self.path.write_text("".join(lines))


PAGES = [Page(path) for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]]
