"""What the HTTP clients take from the environment."""

import contextlib
from collections.abc import Iterator
from urllib.request import getproxies

from bot.settings import SetupError


def is_proxied(proxy: str | None) -> bool:
    """By a setting, or by HTTPS_PROXY and the like. The SDKs' own, slower clients know every kind of proxy."""
    return bool(proxy or getproxies().keys() & {"http", "https", "all"})


@contextlib.contextmanager
def building_a_client() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has its own kinds
        names = "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE"
        raise SetupError(f"Cannot set up HTTP ({type(error).__name__}). Check {names} in the environment.") from None
