"""The federation's file: who the sites are, and what this one shares with whom."""

import base64
import tomllib
from dataclasses import dataclass
from typing import Annotated, NoReturn, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import AfterValidator, Field, HttpUrl, ValidationError, model_validator

from linserve.federation import protocol
from linserve.federation.job_folder import LONGEST_TIMEOUT
from linserve.key_files import SITE_KEY, ensure_key
from linserve.readers.options import ReadOptions
from linserve.settings import Settings, is_loopback
from linserve_core.errors import LinserveError, quote
from linserve_core.records import Record

# Of two, each could take its own sums from the total and see the other's.
FEWEST_SITES = 3


def _safe(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and not is_loopback((url.host or "").strip("[]")):
        raise ValueError("beyond this machine, an address must be HTTPS")
    return url


class Site(Record):
    url: Annotated[HttpUrl, AfterValidator(_safe)] | None = None
    """A coordinator that has no rows needs none."""
    public_key: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Share(ReadOptions):
    """A table that a site lets others learn from, how it is read, and on what terms."""

    source: str
    columns: list[str]
    sites: list[str]
    coordinators: list[str]
    min_rows: Annotated[int, Field(ge=1)] = 20
    min_count: Annotated[int, Field(ge=1)] = 3
    max_terms_per_row: Annotated[float, Field(gt=0)] = 0.33
    max_rounds: Annotated[int, Field(ge=1)] = 200


class Federation(Record):
    timeout: Annotated[float, Field(gt=0, le=LONGEST_TIMEOUT)] = 25
    """The seconds that this server, as a coordinator, waits for each answer."""
    sites: Annotated[dict[str, Site], Field(max_length=protocol.MOST_SITES)]
    shares: dict[str, Share] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if len({site.public_key for site in self.sites.values()}) < len(self.sites):
            raise ValueError("two sites have the same public_key")
        for name, share in self.shares.items():
            for site in {*share.sites, *share.coordinators} - self.sites.keys():
                raise ValueError(f"the share {quote(name)} names {quote(site)}, which is no site")
        return self


@dataclass(frozen=True)
class Membership:
    """This server's place in its federation."""

    federation: Federation
    name: str
    identity: Ed25519PrivateKey

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The file is read afresh, so that a site can withdraw without a restart."""
        federation, own = read_federation(settings), identity(settings)
        for name, site in federation.sites.items():
            if site.public_key == protocol.public_key(own):
                return cls(federation, name, own)
        _refuse("doesn't list this server's key. `linserve site-key` prints it")

    def opened(self, message: bytes) -> tuple[str, bytes]:
        """Who signed a request to this site, and what it says."""
        for name, site in self.federation.sites.items():
            if content := protocol.verified(site.public_key, f"request to {self.name}", message):
                return name, content
        raise LinserveError(
            "forbidden", "The request is not signed for this site by a key in its federation file."
        )


def identity(settings: Settings) -> Ed25519PrivateKey:
    """This server's lasting key, which is made when it is first needed."""
    secret = ensure_key(settings.data_dir / SITE_KEY)
    try:
        return Ed25519PrivateKey.from_private_bytes(base64.urlsafe_b64decode(f"{secret}="))
    except ValueError:
        raise LinserveError("invalid_federation", f"The file {SITE_KEY} is damaged.") from None


def read_federation(settings: Settings) -> Federation:
    if settings.federation is None:
        cause = "This server is in no federation, since LINSERVE_FEDERATION is not set."
        raise LinserveError("invalid_federation", cause)
    try:
        return Federation.model_validate(tomllib.loads(settings.federation.read_text("utf-8-sig")))
    except OSError as error:
        _refuse(f"can't be read: {error.strerror}")
    except ValidationError as error:
        # A misspelt key is also a missing one, and says more.
        fault = min(error.errors(), key=lambda own: own["type"] != "extra_forbidden")
        reason = "there is no such key" if fault["type"] == "extra_forbidden" else fault["msg"]
        place = f" at {'.'.join(map(str, fault['loc']))}" * bool(fault["loc"])
        _refuse(f"is wrong{place}: {reason.removeprefix('Value error, ')}")
    except ValueError as error:
        _refuse(f"is not TOML in UTF-8: {error}")


def _refuse(fault: str) -> NoReturn:
    raise LinserveError("invalid_federation", f"The file of LINSERVE_FEDERATION {fault}.")
