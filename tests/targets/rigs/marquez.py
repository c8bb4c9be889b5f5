from tests.standins.marquez import Marquez
from tests.targets.rigs import StandInRig


class MarquezRig(StandInRig):
    stand_in = Marquez


RIG = MarquezRig
