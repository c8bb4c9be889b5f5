from tests.targets.rigs import StandInRig

RIG = StandInRig
