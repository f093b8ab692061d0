"""Text from a model or an engine must not steer the terminal."""


def printable(text: str, keep: str = "") -> str:
    return "".join(it if it.isprintable() or it in keep else ascii(it)[1:-1] for it in text)
