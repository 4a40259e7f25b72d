from topology import Bolt


class FeedBolt(Bolt):
    pass
