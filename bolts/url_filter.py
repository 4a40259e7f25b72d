from topology import Bolt


class UrlFilterBolt(Bolt):
    pass
