"""Keeps secrets out of logs, chats, files and model requests.

Only the standard library is imported here, so a child process can mask by shape too.
"""

from bot.masking.known import Secrets, start_logging
from bot.masking.names import is_credential_name
from bot.masking.shapes import is_credential_value
from bot.masking.text import MASK, mask_credentials, mask_value, secrets_in

__all__ = [
    "MASK",
    "Secrets",
    "is_credential_name",
    "is_credential_value",
    "mask_credentials",
    "mask_value",
    "secrets_in",
    "start_logging",
]
