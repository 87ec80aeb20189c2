"""Reading a request's body within a limit."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from headway.model.errors import Invalid, TooLarge
from headway.model.limits import REQUEST_BYTES_PER_S_MIN, REQUEST_SILENCE_S


async def read_body(request: web.BaseRequest, limit: int) -> bytes:
    """The body with its transfer and content encodings undone, which is what `limit` bounds."""
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    stream = request.content
    chunks: list[bytes] = []
    size, due_s = 0, 0.0
    try:
        while not stream.at_eof():
            if stream.is_eof():
                chunk = stream.read_nowait()
            else:
                if chunks:
                    # A compressed body has the next chunk ready at once, and would hold the loop.
                    await asyncio.sleep(0)
                silent_s = asyncio.get_running_loop().time() + REQUEST_SILENCE_S
                due_s = due_s or silent_s
                async with asyncio.timeout_at(
                    min(silent_s, due_s + size / REQUEST_BYTES_PER_S_MIN)
                ):
                    chunk = await stream.readany()
            size += len(chunk)
            if size > limit:
                raise _too_large(limit)
            chunks.append(chunk)
    except TimeoutError:
        raise Invalid(
            f"the body stopped arriving for {REQUEST_SILENCE_S} seconds, or came at under "
            f"{REQUEST_BYTES_PER_S_MIN} bytes a second; check its Content-Length"
        ) from None
    except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
        raise Invalid(
            "the body is cut short, or does not match its Content-Encoding or Transfer-Encoding"
        ) from None
    return b"".join(chunks)


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is larger than {limit:,} bytes, counted after decompression")
