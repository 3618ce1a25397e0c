"""Everything that derives from the ledger's one secret: its signing keys, its services' key and the tokens."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from counterfoil.log.notes import Signer
from counterfoil_events.authority import Authority
from counterfoil_events.commands import Caller


class Keys:
    def __init__(self, secret: str, ledger: str) -> None:
        self._root = hmac.digest(secret.encode(), ledger.encode(), "sha256")
        self.signing = Ed25519PrivateKey.from_private_bytes(self._derive("log"))
        self.public = self.signing.public_key().public_bytes_raw().hex()
        self.checkpoints = Signer(ledger, Ed25519PrivateKey.from_private_bytes(self._derive("checkpoints")))
        self.services = self._derive("services")
        self.token = lru_cache(maxsize=20_000)(self._token)

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self._root, purpose.encode(), "sha256")

    def _token(self, name: str, serial: int) -> str:
        named = urlsafe_b64encode(name.encode()).rstrip(b"=").decode()
        return f"cf_{named}.{self._derive(f'token {serial} {name}').hex()}"

    def holder(self, token: str, authority: Authority) -> Caller | None:
        try:
            name = urlsafe_b64decode(token.removeprefix("cf_").partition(".")[0] + "==").decode()
        except ValueError:
            return None
        actor = authority.actors.get(name)
        if actor and actor.token_serial and same(token.encode(), self.token(name, actor.token_serial).encode()):
            return Caller(name, actor.token_serial)
        return None


def sign(key: bytes, value: bytes) -> bytes:
    return hmac.digest(key, value, "sha256").hex().encode()


same = hmac.compare_digest
