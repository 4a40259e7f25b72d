"""What a service needs only on Kafka: its state and its pages in compacted topics."""
