"""The worked examples in conf/, as they are shipped."""

import hmac
import itertools
import json

from harness import ROOT, SECRET, sign_stripe


def set_up(stack, nginx, hookwell, db, name):
    folder = ROOT / "conf" / name
    locations = (folder / "location.conf").read_text()
    for sender in "stripe", "easypost", "courier":
        locations = locations.replace(f"/etc/hookwell/{sender}.secret",
                                      str(stack.file(sender, SECRET)))
    hookwell.run("migrate")
    db.sql((folder / "schema.sql").read_text())
    return nginx(locations), (folder / "hookwell.conf").read_text()


def test_stripe(stack, nginx, hookwell, db):
    edge, config = set_up(stack, nginx, hookwell, db, "stripe")

    def send(type, created, **object):
        body = json.dumps({
            "id": f"evt_{object['id']}_{type}", "type": type,
            "created": created,
            "data": {"object": {"customer": "cus_1", **object}}}).encode()
        reply = edge.post("/webhooks/stripe", body, sign_stripe(body))
        assert reply.status == 202

    steps = [("created", 100, "incomplete"), ("updated", 100, "active"),
             ("paused", 99, "paused")]
    for n, order in enumerate(itertools.permutations(steps)):
        for verb, created, status in order:
            send(f"customer.subscription.{verb}", created, id=f"sub_{n}",
                 status=status, cancel_at_period_end=False,
                 items={"data": [{"price": {"id": "price_1"}}]})
    send("invoice.updated", 102, id="in_1")
    for _ in range(2):
        send("invoice.paid", 101, id="in_1", amount_paid=1999, currency="eur")
    hookwell.drain(config)

    assert db.sql("SELECT status, price FROM billing.subscriptions") == [
        ("active", "price_1")] * 6
    assert db.column("SELECT amount FROM billing.payments") == [1999]


def test_parcels(stack, nginx, hookwell, db):
    edge, config = set_up(stack, nginx, hookwell, db, "parcels")

    def send(sender, header, prefix, document):
        body = json.dumps(document).encode()
        digest = hmac.digest(SECRET.encode(), body, "sha256").hex()
        assert edge.post(f"/webhooks/{sender}", body,
                         {header: prefix + digest}).status == 202

    for status, hour in ("delivered", 15), ("in_transit", 9):
        send("easypost", "X-Hmac-Signature", "hmac-sha256-hex=", {
            "id": f"evt_{hour}", "description": "tracker.updated",
            "result": {"tracking_code": "EZ1", "carrier": "USPS",
                       "status": status,
                       "updated_at": f"2027-01-02T{hour:02}:00:00Z"}})
    send("courier", "X-Courier-Signature", "", {"scans": [
        {"id": 1, "parcel": "C1", "code": "VAN",
         "time": "2027-01-02T08:00:00-05:00"},
        {"id": 2, "parcel": "C1", "code": "HUB",
         "time": "2027-01-02T12:00:00+01:00"}]})
    hookwell.drain(config)

    assert db.sql("SELECT tracking_code, carrier, status, updated_at::text "
                  "FROM parcels ORDER BY 1") == [
        ("C1", "courier", "out_for_delivery", "2027-01-02 13:00:00+00"),
        ("EZ1", "USPS", "delivered", "2027-01-02 15:00:00+00")]
