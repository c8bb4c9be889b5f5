"""A JSON Lines file."""

from gateway.targets.base import TargetType
from gateway.targets.file.config import FileTarget
from gateway.targets.file.probe import probe
from gateway.targets.file.sender import FileSender
from gateway.targets.plain import PlainAdapter

TYPE = TargetType(
    FileTarget,
    adapter=lambda target, _: PlainAdapter(target, str(target.path)),
    sender=lambda target, _: FileSender(target),
    probe=probe,
)
