"""Amazon DataZone."""

from gateway.targets.base import TargetType
from gateway.targets.datazone.adapter import DataZoneAdapter
from gateway.targets.datazone.config import DataZoneTarget
from gateway.targets.datazone.sender import DataZoneSender, probe

TYPE = TargetType(DataZoneTarget, DataZoneAdapter, DataZoneSender, probe)
