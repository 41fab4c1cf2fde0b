"""Make the first Ctrl-C during a model's thinking ask for the answer."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FrameType

from thinkwire.cli.chat.reply_view import ReplyView
from thinkwire.core.errors import ThinkwireError
from thinkwire.tools.client import GatewayClient


class AnswerNow:
    """Handles Ctrl-C for one reply. Any but the first during the thinking interrupts as usual."""

    def __init__(self) -> None:
        # The reply's id, while the model is thinking.
        self.thinking: str | None = None
        self.asked = False

    @asynccontextmanager
    async def listening(self, client: GatewayClient, view: ReplyView) -> AsyncIterator[None]:
        interrupt = signal.getsignal(signal.SIGINT)
        if not callable(interrupt):  # SIGINT is ignored, as in a background job.
            yield
            return
        loop = asyncio.get_running_loop()
        pressed = asyncio.Event()

        def on_ctrl_c(number: int, frame: FrameType | None) -> None:
            if self.thinking and not self.asked:
                self.asked = True
                loop.call_soon_threadsafe(pressed.set)
            else:
                interrupt(number, frame)

        asking = asyncio.create_task(self._ask(pressed, client, view))
        signal.signal(signal.SIGINT, on_ctrl_c)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, interrupt)
            asking.cancel()

    async def _ask(self, pressed: asyncio.Event, client: GatewayClient, view: ReplyView) -> None:
        await pressed.wait()
        if not self.thinking:
            return
        view.show("note", "Asking for the answer now. Ctrl-C again quits.")
        view.end_part()
        try:
            if await client.stop_thinking(self.thinking):
                return
            problem = "The gateway did not end the thinking."
        except ThinkwireError as error:
            problem = f"The thinking goes on: {error}"
        # If the answer has started, the request merely came too late, which is no problem to report.
        if self.thinking:
            view.show("note", problem)
            view.end_part()
