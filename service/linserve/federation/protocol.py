"""Signed messages, and sums in which no site's own numbers can be seen.

Each pair of sites agrees on a secret. One adds a mask that is drawn from it and the other takes
the same away, so the masks cancel only in the total over all the sites (Bonawitz et al., 2017,
without the recovery of sites that drop out).
"""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from linserve_core.records import Floats

MOST_SITES = 64
SIGNATURE_BYTES, NUMBER_BYTES = 64, 32
_FRACTION_BITS = 128
# Added to each number so that none is negative. Twice this from every site still fits its bytes.
_OFFSET = 2 ** (8 * NUMBER_BYTES) // (2 * MOST_SITES)


def public_key(identity: Ed25519PrivateKey) -> str:
    return identity.public_key().public_bytes_raw().hex()


def digest(message: bytes) -> str:
    return hashlib.sha256(message).hexdigest()


def signed(identity: Ed25519PrivateKey, purpose: str, content: bytes) -> bytes:
    """The signature holds for that purpose alone, such as "request to south"."""
    return identity.sign(_label(purpose) + content) + content


def verified(key: str, purpose: str, message: bytes) -> bytes | None:
    """The content, if the owner of this public key `signed` it for this purpose."""
    signature, content = message[:SIGNATURE_BYTES], message[SIGNATURE_BYTES:]
    signer = Ed25519PublicKey.from_public_bytes(bytes.fromhex(key))
    try:
        signer.verify(signature, _label(purpose) + content)
    except InvalidSignature:
        return None
    return content


def fresh_keys() -> tuple[bytes, bytes]:
    """A private and a public key, for one job's masks."""
    private = X25519PrivateKey.generate()
    return private.private_bytes_raw(), private.public_key().public_bytes_raw()


def masked(
    numbers: Floats, request: bytes, site: str, private: bytes, keys: Mapping[str, bytes]
) -> bytes:
    """One site's answer, given its own fresh private key and every site's fresh public key.

    The masks depend on the whole request, so they cancel only if all were asked the same. A site
    must answer each request once at most.
    """
    # The 1 shows in the total whether the masks have cancelled.
    whole, size = _fixed_point(np.append(numbers, 1)), answer_bytes(len(numbers))
    own, label = X25519PrivateKey.from_private_bytes(private), _label(f"mask {digest(request)}")
    for other in keys.keys() - {site}:
        secret = own.exchange(X25519PublicKey.from_public_bytes(keys[other]))
        key = HKDF(SHA256(), 32, salt=None, info=label).derive(secret)
        # Each key makes one mask, so it needs no nonce.
        stream = Cipher(ChaCha20(key, bytes(16)), mode=None).encryptor().update(bytes(size))
        whole += int.from_bytes(stream) * (1 if site < other else -1)
    return _wrapped(whole, size)


def total(answers: Sequence[bytes]) -> Floats | None:
    """The sum of the numbers that the sites `masked`. None if their masks don't cancel."""
    sums = _wrapped(sum(map(int.from_bytes, answers)), len(answers[0]))
    starts, offset = range(0, len(sums), NUMBER_BYTES), len(answers) * _OFFSET
    wholes = [float(int.from_bytes(sums[at : at + NUMBER_BYTES]) - offset) for at in starts]
    numbers = np.ldexp(wholes, -_FRACTION_BITS)
    return numbers[:-1] if numbers[-1] == len(answers) else None


def answer_bytes(n_numbers: int) -> int:
    return (n_numbers + 1) * NUMBER_BYTES


def _fixed_point(numbers: Floats) -> int:
    """All of them as the digits of one long integer, so that one addition serves for all."""
    if not (np.abs(numbers) < _OFFSET / 2**_FRACTION_BITS).all():
        raise OverflowError("a number is too large for fixed point")
    wholes = map(int, np.ldexp(numbers, _FRACTION_BITS).tolist())
    return int.from_bytes(b"".join((whole + _OFFSET).to_bytes(NUMBER_BYTES) for whole in wholes))


def _wrapped(whole: int, size: int) -> bytes:
    return (whole & ((1 << 8 * size) - 1)).to_bytes(size)


def _label(purpose: str) -> bytes:
    return hashlib.sha256(f"linserve federation 1: {purpose}".encode()).digest()
