from tests.standins.openmetadata import OpenMetadata
from tests.targets.rigs import StandInRig


class OpenMetadataRig(StandInRig):
    stand_in = OpenMetadata


RIG = OpenMetadataRig
