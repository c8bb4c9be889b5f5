from tests.standins.gravitino import Gravitino
from tests.targets.rigs import StandInRig


class GravitinoRig(StandInRig):
    stand_in = Gravitino


RIG = GravitinoRig
