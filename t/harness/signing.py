"""Request headers as providers make them, written apart from the product."""

import hmac
import time
import uuid

SECRET = "whsec_test"


def _mac(secret: str, message: bytes) -> str:
    return hmac.digest(secret.encode(), message, "sha256").hex()


def sign_stripe(body: bytes, secret: str = SECRET,
                timestamp: int | None = None) -> dict[str, str]:
    stamp = int(time.time()) if timestamp is None else timestamp
    signature = _mac(secret, b"%d.%b" % (stamp, body))
    return {"Content-Type": "application/json",
            "Stripe-Signature": f"t={stamp},v1={signature}"}


def sign_github(body: bytes, secret: str = SECRET, event: str = "push",
                delivery: str | None = None) -> dict[str, str]:
    return {"Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": delivery or str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={_mac(secret, body)}"}
