"""Text files as spreadsheets and editors save them."""

import charset_normalizer


def as_text(content: bytes) -> str:
    """From UTF-8, UTF-16 or Windows-1252; empty if it is none of them."""
    return str(
        charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best() or ""
    )
