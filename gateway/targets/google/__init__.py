"""Google Cloud's Data Lineage API, whose graph Dataplex shows."""

from gateway.targets.base import TargetType
from gateway.targets.google.adapter import GoogleAdapter
from gateway.targets.google.config import GoogleTarget
from gateway.targets.google.sender import GoogleSender, probe

TYPE = TargetType(GoogleTarget, GoogleAdapter, GoogleSender, probe)
