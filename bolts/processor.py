from topology import Bolt


class ProcessorBolt(Bolt):
    pass
