from tests.standins.datahub import DataHub
from tests.targets.rigs import StandInRig


class DataHubRig(StandInRig):
    stand_in = DataHub


RIG = DataHubRig
