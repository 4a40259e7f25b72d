"""The manuals through a frontier server, on the local runtime and on Kafka.

Exit 0: Kafka workers reach 70% of the local runtime's pages per CPU-second. 1: they do not, or a
crawl did not do the whole job. 2: the benchmark cannot run here.
"""

import argparse
import asyncio
import sys
from collections import defaultdict
from collections.abc import Mapping
from statistics import median

from aiokafka import AIOKafkaConsumer, TopicPartition

from benchmarks import namespace, report, services, site
from benchmarks.crawlers import Fluxcrawl
from benchmarks.expected import Page, expected_pages
from benchmarks.prerequisites import compile_sources
from benchmarks.race import run_once
from benchmarks.services import OUR_FRONTIER, Service

TARGET = 0.7
LOCAL, KAFKA, JAVA = "local", "Kafka", "local, Java frontier"
SPEED = "Pages per CPU-second"


def traffic(broker: Service) -> tuple[int, int]:
    """The records and bytes written so far, the workers' announcements included."""
    folders = list(broker.folder.glob("data/fluxcrawl.*"))
    names = (folder.name.rpartition("-") for folder in folders)
    partitions = [TopicPartition(topic, int(number)) for topic, _, number in names]

    async def records() -> int:
        async with AIOKafkaConsumer(bootstrap_servers=broker.address) as consumer:
            return int(sum((await consumer.end_offsets(partitions)).values()))

    size = sum(file.stat().st_size for folder in folders for file in folder.glob("*.log"))
    return asyncio.run(records()) if partitions else 0, size


def crawl(
    name: str, workers: int, served: site.Site, expected: Mapping[str, Page], broker: Service
) -> dict[str, float]:
    settings = ["fetcher.server.delay=0", "fetcher.threads.per.queue=8"]
    settings += [f"topology.workers={workers}"]
    if name == KAFKA:
        settings.append(f"topology.kafka.brokers={broker.address}")
    with services.running("urlfrontier" if name == JAVA else OUR_FRONTIER) as frontier:
        crawler = Fluxcrawl(name, [*settings, f"urlfrontier.address={frontier.address}"])
        before = *traffic(broker), frontier.cpu_s(), broker.cpu_s()
        figures = run_once(served, crawler, expected, timeout_s=100 * len(served.seeds))
        cpu = frontier.cpu_s(), broker.cpu_s()
    records, size, frontier_s, broker_s = (
        (now - then) / figures.pages
        for now, then in zip((*traffic(broker), *cpu), before, strict=True)
    )
    return {
        SPEED: figures.pages_per_cpu_s,
        "Wall s": figures.wall_s,
        "Workers' CPU ms a page": 1000 / figures.pages_per_cpu_s,
        "Frontier CPU ms a page": 1000 * frontier_s,
        "Broker CPU ms a page": 1000 * broker_s if name == KAFKA else 0,
        "Records a page": records,
        "Broker bytes a page": size,
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.runtimes", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--workers", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--copies", type=int, default=1, help="of the work (default: %(default)s)")
    arguments = parser.parse_args()
    namespace.enter()
    compile_sources()
    names = [LOCAL, KAFKA, *[JAVA] * services.available("urlfrontier")]
    runs = defaultdict(list)
    with site.serve(copies=arguments.copies) as served, services.running("kafka") as broker:
        expected = expected_pages(served)
        for _ in range(arguments.runs):
            for name in names:
                runs[name].append(crawl(name, arguments.workers, served, expected, broker))
                print(f"  {name}: {runs[name][-1][SPEED]:.0f}", file=sys.stderr)

    columns = list(runs[LOCAL][0])
    medians = {name: {c: median(run[c] for run in runs[name]) for c in columns} for name in names}
    print(f"{report.hardware(['fluxcrawl', 'faust-streaming', 'aiokafka', 'grpcio'])}.")
    print(f"{arguments.workers} workers, {len(expected):,} pages, medians of {arguments.runs}.\n")
    print(f"| Runtime | {' | '.join(columns)} |\n| --- |{' ---: |' * len(columns)}")
    for name, figures in medians.items():
        print(f"| {name} | {' | '.join(f'{figures[column]:,.2f}' for column in columns)} |")
    ratio = medians[KAFKA][SPEED] / medians[LOCAL][SPEED]
    print(f"\nKafka reaches {ratio:.0%}: the target is {'met' if ratio >= TARGET else 'missed'}.")
    return int(ratio < TARGET)


if __name__ == "__main__":
    report.run(main)
