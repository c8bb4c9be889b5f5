from tests.standins.google import Google
from tests.targets.rigs import StandInRig


class GoogleRig(StandInRig):
    stand_in = Google


RIG = GoogleRig
