"""What the HTTP clients take from the environment."""

import contextlib
from collections.abc import Iterator

from bot.settings import SetupError


@contextlib.contextmanager
def building_a_client() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has its own kinds
        names = "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE"
        raise SetupError(f"Cannot set up HTTP ({type(error).__name__}). Check {names} in the environment.") from None
