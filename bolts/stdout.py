from topology import Bolt


class DummyIndexerBolt(Bolt):
    pass


class StdOutIndexerBolt(Bolt):
    pass


class StdOutStatusBolt(Bolt):
    pass
