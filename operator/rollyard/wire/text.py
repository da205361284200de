"""Other people's text inside our messages."""


def printable(text: str, keep: str = "") -> str:
    """Spells out control characters and undecodable bytes, so that the text is safe in a terminal or JSON."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else ascii(each)[1:-1] for each in text)
