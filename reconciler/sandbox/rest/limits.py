"""The sizes at which answers are split or refused."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Chunks and pages are small by default, so that ordinary use meets them."""

    chunk_rows: int = 1000
    page_size: int = 20
    inline_bytes: int = 25 * 1024 * 1024
    external_links: bool = True

    def __post_init__(self) -> None:
        if min(self.chunk_rows, self.page_size) < 1:
            raise ValueError("chunk_rows and page_size must be at least 1")
