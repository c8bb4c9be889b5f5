"""OpenMetadata."""

from gateway.targets.base import TargetType
from gateway.targets.openmetadata.adapter import OpenMetadataAdapter
from gateway.targets.openmetadata.config import OpenMetadataTarget
from gateway.targets.openmetadata.sender import OpenMetadataSender, probe

TYPE = TargetType(OpenMetadataTarget, OpenMetadataAdapter, OpenMetadataSender, probe)
