"""The machines of a run, and where they meet. Loads no framework."""

import ipaddress
import socket
from dataclasses import dataclass
from typing import Any

from cnnspec.errors import RunError, UsageError

DEFAULT_TIMEOUT = 120
_MOST_SILENCE = 30
_MOST_TIMEOUT = 86_400


@dataclass(frozen=True)
class Hosts:
    count: int
    index: int
    name: str
    port: int
    timeout: int
    """Seconds to wait for the others to arrive."""

    @classmethod
    def of(
        cls, count: int | None, index: int | None, coordinator: str | None, timeout: int = DEFAULT_TIMEOUT
    ) -> "Hosts | None":
        """None for a run on one machine."""
        if (count is None and index is None and coordinator is None) or (count == 1 and not index):
            return None
        if count is None or index is None or coordinator is None:
            raise UsageError(
                "several machines need all of `--hosts N --host-index I --coordinator HOST:PORT`"
            )
        if count < 1:
            raise UsageError(f"`--hosts` is the number of machines, not {count}")
        if not 0 <= index < count:
            raise UsageError(f"with `--hosts {count}`, `--host-index` is from 0 to {count - 1}, not {index}")
        if not 2 <= timeout <= _MOST_TIMEOUT:
            raise UsageError(f"`--host-timeout` is from 2 to {_MOST_TIMEOUT:,} seconds, not {timeout}")
        return cls(count, index, *_read_address(coordinator), timeout)

    @property
    def address(self) -> str:
        return f"[{self.name}]:{self.port}" if ":" in self.name else f"{self.name}:{self.port}"

    @property
    def silence(self) -> int:
        """Seconds without a sign of life, after which a host counts as lost."""
        return min(self.timeout, _MOST_SILENCE)

    def _resolved(self) -> tuple[socket.AddressFamily, Any]:
        try:
            family, *_, address = min(socket.getaddrinfo(self.name, self.port, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as error:
            raise RunError(f"cannot find the coordinator `{self.name}`: {error}") from None
        return family, address

    def own_address(self) -> str:
        """This machine's address on the way to the coordinator; on host 0, one that is free to listen on."""
        family, address = self._resolved()
        try:
            if self.index == 0:
                # JAX would crash on a taken port, or silently share it with another run.
                with socket.create_server(address, family=family):
                    return str(address[0])
            with socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect(address)  # Only chooses a route; nothing is sent.
                return str(probe.getsockname()[0])
        except OSError as error:
            reason = str(error.strerror).partition(" (while")[0]
            if self.index:
                raise RunError(f"cannot reach the coordinator at {self.address}: {reason}") from None
            raise RunError(
                f"cannot listen on {self.address}: {reason}. "
                "`--coordinator` is an address of host 0, with a port that is free there"
            ) from None


def _read_address(text: str) -> tuple[str, int]:
    name, _, port = text.strip().rpartition(":")
    name = name.removeprefix("[").removesuffix("]")
    if not name or "/" in name or not (port.isdecimal() and 0 < int(port) < 65536):
        raise UsageError(f"`--coordinator` is HOST:PORT, such as 10.0.0.5:7300, not {text!r}")
    try:
        # Only numbers, in any of their spellings; a name is not looked up here.
        addresses = [found[4][0] for found in socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST)]
    except (OSError, UnicodeError):
        addresses = []
    if any(ipaddress.ip_address(address).is_unspecified for address in addresses):
        raise UsageError(f"`{name}` means every network; give the address at which the others reach host 0")
    return name, int(port)
