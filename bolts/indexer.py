from topology import Bolt


class IndexerBolt(Bolt):
    pass
