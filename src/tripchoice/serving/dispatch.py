"""Where a request is worked on, so that slow ones hold up neither quick ones nor /health."""

import asyncio
from collections.abc import Callable, Sized
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tripchoice.serving.bodies import parse
from tripchoice.serving.ranker import Options, Ranker
from tripchoice.serving.settings import ServingSettings
from tripchoice.threads import Result

_LIGHT_BYTES = 400_000
_OFFERS_PER_BATCH = 600


class _Waiting(NamedTuple):
    ranker: Ranker
    offers: Sized
    answer: asyncio.Future[bytes]


class Dispatcher:
    """An ordinary search is scored on the event loop, which is quicker than handing it to a thread.

    Searches that arrived while the loop was busy share one model call. Most of a call's cost is fixed, so the
    server gets cheaper as it gets busier, and nothing ever waits for a batch to fill. All other work goes to a
    thread: one for small bodies and one for large.
    """

    def __init__(self, settings: ServingSettings) -> None:
        self.settings = settings
        self._waiting: list[_Waiting] = []
        self._light, self._heavy = ThreadPoolExecutor(1, "light"), ThreadPoolExecutor(1, "heavy")

    async def answer(self, ranker: Ranker, content: bytes, options: Options) -> bytes:
        if len(content) > _LIGHT_BYTES:
            return await self.in_thread(
                lambda: ranker.answer(parse(content, self.settings), options), heavy=True
            )
        offers = ranker.plain(content, options)
        if offers is None:
            body = parse(content, self.settings)
            offers = ranker.quick(body, options)
        if offers is None:
            return await self.in_thread(
                lambda: ranker.answer(body, options), heavy=content.count(b"{") > 2_000
            )
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._score_waiting)
        answer: asyncio.Future[bytes] = loop.create_future()
        self._waiting.append(_Waiting(ranker, offers, answer))
        return await answer

    async def in_thread(self, work: Callable[[], Result], *, heavy: bool = False) -> Result:
        return await asyncio.get_running_loop().run_in_executor(
            self._heavy if heavy else self._light, work
        )

    def _score_waiting(self) -> None:
        batch, size = [], 0
        for waiting in self._waiting:
            if size >= _OFFERS_PER_BATCH or waiting.ranker is not self._waiting[0].ranker:
                break
            batch.append(waiting)
            size += len(waiting.offers)
        del self._waiting[: len(batch)]
        _score(batch)
        if self._waiting:
            asyncio.get_running_loop().call_soon(self._score_waiting)

    def close(self) -> None:
        for pool in (self._light, self._heavy):
            pool.shutdown(cancel_futures=True)


def _score(batch: list[_Waiting]) -> None:
    try:
        answers = batch[0].ranker.answer_together([waiting.offers for waiting in batch])
    except Exception as error:
        if len(batch) > 1:  # one caller's fault must not reach the others
            for waiting in batch:
                _score([waiting])
        elif not batch[0].answer.done():
            batch[0].answer.set_exception(error)
        return
    for waiting, answer in zip(batch, answers, strict=True):
        if not waiting.answer.done():
            waiting.answer.set_result(answer)
