"""The program that reads one PDF: base64 on standard input, and its text on standard output."""

import base64
import contextlib
import sys
from collections.abc import Iterator

import pypdfium2

from proxy import system

MOST_MEMORY = 2 << 30
MOST_CHARACTERS = 4_000_000


def pages(document: pypdfium2.PdfDocument) -> Iterator[str]:
    characters = 0
    for index in range(len(document)):
        if characters > MOST_CHARACTERS:
            yield f"[Pages {index + 1} to {len(document)} were left out: the document is too long.]"
            return
        text = page_text(document, index)
        characters += len(text)
        if text:
            yield f"[Page {index + 1}]\n{text}"
        else:
            yield f"[Page {index + 1} has no text that can be read. It may be a scan or a picture.]"


def page_text(document: pypdfium2.PdfDocument, index: int) -> str:
    try:
        with contextlib.closing(document[index]) as page:
            text: str = page.get_textpage().get_text_range()
    except pypdfium2.PdfiumError:
        return ""
    return text.replace("\r\n", "\n").replace("\ufffe", "-").strip()  # U+FFFE is its sign for a hyphen that ends a line


def text_of(encoded: bytes) -> str:
    try:
        document = pypdfium2.PdfDocument(base64.b64decode(encoded))
    except (pypdfium2.PdfiumError, ValueError) as error:
        cause = "it needs a password" if "password" in str(error).lower() else "it is damaged, or no PDF"
        return f"[The document could not be read: {cause}.]"
    return "\n\n".join(pages(document))


if __name__ == "__main__":
    system.limit_memory(MOST_MEMORY)
    sys.stdout.buffer.write(text_of(sys.stdin.buffer.read()).encode(errors="replace"))
