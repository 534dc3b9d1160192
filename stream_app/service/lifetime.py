"""Running loops side by side until one ends, or a signal comes."""

import asyncio
import signal
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any

Loop = Coroutine[Any, Any, None]


async def run_until(end: Awaitable[object], loops: Iterable[Loop]) -> None:
    """Run the loops until `end` is done, or one of them ends or fails."""
    tasks = [asyncio.ensure_future(end), *map(asyncio.create_task, loops)]
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def signalled() -> None:
    """Wait for SIGTERM or SIGINT. A second one has its usual effect."""
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, event.set)
    try:
        await event.wait()
    finally:
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.remove_signal_handler(number)
