"""Watch the fits of a long job."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tqdm.auto import tqdm

from .._certify.certificate import Certificates
from .._certify.fits import Fits


class Monitor:
    """Moves a progress bar over `total` fits, and keeps their certificates."""

    def __init__(self, total: int, verbose: Any) -> None:
        self.bar: AbstractContextManager[Any] = nullcontext()
        self._step: Callable[[int], Any] = lambda _: None
        if verbose:
            self.bar = bar = tqdm(total=total, unit="fit")
            self._step = bar.update
        self.seen: list[Certificates] = []

    def watch(self, path: Iterable[Fits]) -> Iterator[Fits]:
        for fits in path:
            self.record(fits.certificates)
            yield fits

    def skip(self, count: int) -> None:
        """Move the bar past fits that were scored without being made."""
        self._step(count)

    def record(self, certificates: Certificates) -> None:
        self.seen.append(certificates)
        self._step(certificates.records.size)
