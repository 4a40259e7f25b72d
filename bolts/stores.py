from topology import Bolt


class CassandraBolt(Bolt):
    pass


class HBaseBolt(Bolt):
    pass


class KafkaTopicBolt(Bolt):
    pass


class MongoBolt(Bolt):
    pass


class OpenSearchBolt(Bolt):
    pass


class RedisBolt(Bolt):
    pass


class S3Bolt(Bolt):
    pass
