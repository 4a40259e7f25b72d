from topology import Bolt


class SitemapBolt(Bolt):
    pass
