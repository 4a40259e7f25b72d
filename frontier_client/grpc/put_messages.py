"""Splits lists of URLs into messages that fit gRPC's size limit.

A message that is too large would break its stream, and every stream that it is resent on.
"""

import asyncio
from collections.abc import Iterator, Sequence

import msgspec

from frontier_client import urlfrontier_pb2 as pb
from frontier_client.grpc import wire
from frontier_client.grpc.pending_writes import NoBatchingError
from frontier_client.grpc.reconnecting import ReconnectingChannel
from frontier_client.interface import FrontierError, FrontierUrl, KnownUrl

Answer = asyncio.Future[list[bool]]


async def discover(
    channel: ReconnectingChannel, urls: Sequence[FrontierUrl], batched: bool
) -> list[bool]:
    channel.start()
    parts = list(_split(tuple(urls))) if urls else []
    if batched:
        try:
            return await _joined(
                [
                    channel.batches.send(part) if fits else _too_large(channel, *part)
                    for part, fits in parts
                ]
            )
        except NoBatchingError:
            channel.start()
    return await _joined(
        [
            channel.singles.send([url]) if fits else _too_large(channel, url)
            for part, fits in parts
            for url in part
        ]
    )


async def update(channel: ReconnectingChannel, urls: Sequence[KnownUrl]) -> None:
    channel.start()
    answers = await _joined([_send_known(channel, known) for known in urls])
    for known, accepted in zip(urls, answers, strict=True):
        if not accepted:
            reason = wire.refusal_reason(known.info) or "it gave no reason"
            channel.health.note("refused", f"refused {known.info.url:.200}: {reason}")


def _send_known(channel: ReconnectingChannel, known: KnownUrl) -> Answer:
    url = known.info
    identity = (url.url, url.key, url.crawl_id)
    if _fits((url,)):
        return channel.singles.send([known], identity)
    refusal = _too_large(channel, url)
    bare = FrontierUrl(*identity)  # Rather lose the metadata than have the URL return for ever.
    return (
        channel.singles.send([KnownUrl(bare, known.due)], identity) if _fits((bare,)) else refusal
    )


def _split(urls: tuple[FrontierUrl, ...]) -> Iterator[tuple[tuple[FrontierUrl, ...], bool]]:
    """Runs of URLs that fit in a message, and single URLs that do not."""
    if (fits := _fits(urls)) or len(urls) == 1:
        yield urls, fits
    else:
        yield from _split(urls[: len(urls) // 2])
        yield from _split(urls[len(urls) // 2 :])


def _fits(urls: tuple[FrontierUrl, ...]) -> bool:
    try:
        if len(msgspec.msgpack.encode(urls)) < wire.MAX_MESSAGE_BYTES // 8:
            return True  # This rough measure costs a fraction of the exact one.
    except UnicodeEncodeError as error:
        raise FrontierError(f"a URL or its metadata is not valid text: {error}.") from None
    size = sum(wire.write_info(pb.URLInfo(), url).ByteSize() + 8 for url in urls)
    return size < wire.MAX_MESSAGE_BYTES - 1024


def _too_large(channel: ReconnectingChannel, url: FrontierUrl) -> Answer:
    channel.health.note(
        "refused", f"cannot take {url.url:.200} with its metadata: it is over 4 MiB"
    )
    answer: Answer = asyncio.get_running_loop().create_future()
    answer.set_result([False])
    return answer


async def _joined(answers: list[Answer]) -> list[bool]:
    if len(answers) == 1:
        return await answers[0]
    return [accepted for part in await asyncio.gather(*answers) for accepted in part]
