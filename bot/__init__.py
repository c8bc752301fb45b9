"""Pocketops. The names in `__all__` are the whole public API: enough to add a tool and start the bot."""

from bot.agent.tools import Result, ToolError
from bot.cli import main
from bot.display.blocks import Attachment

__all__ = ["Attachment", "Result", "ToolError", "main"]
