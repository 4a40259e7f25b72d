from topology import Spout


class WarcSpout(Spout):
    pass
