from topology import Spout


class FileSpout(Spout):
    pass


class MemorySpout(Spout):
    pass
