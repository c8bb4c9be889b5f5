"""How a sender that deletes delivered events makes that known."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol, runtime_checkable

OnDeletion = Callable[[Path, int], None]
"""Is given a deleted file and the number of events that it held. It runs in the sender's thread."""


@runtime_checkable
class DeletingSender(Protocol):
    on_deletion: OnDeletion
