from topology import Bolt


class ShuntBolt(Bolt):
    pass
