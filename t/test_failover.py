"""After a failover, a stream id may name another entry than it did before.

The old primary had an entry that never reached the replica, and the replica,
whose clock is behind, has since given that id to a new one. A drainer that
read the first must not acknowledge the second.
"""

import time

from harness import eventually

REUSED = "1000-0"


class Midway:
    """A drainer that is held while it stores the old primary's last entry."""

    def __init__(self, stack, url, old, db):
        self.stack, self.db = stack, db
        self.link = stack.proxy(db)
        # Nothing times out or is taken over, however slow the test is.
        self.drainer = stack.hookwell(url, self.link.url(db)).start(
            config="timeout = 5m\nclaim_after = 5m")
        old.client.sadd("hookwell:queues", "q")
        old.client.xadd(old.key("q"), {"id": "both", "body": "{}"}, "1-0")
        eventually(lambda: (db.count(), old.length("q")), (1, 0))
        stop_replicating(old)

        db.sql("""
            CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN RAISE INFO 'inserted'; RETURN NULL; END $$;
            CREATE TRIGGER announce AFTER INSERT ON hookwell.events
            FOR EACH ROW EXECUTE FUNCTION announce()""")
        trap = self.link.trap("freeze", b"Minserted\0", "down")
        old.client.xadd(old.key("q"), {"id": "old", "body": "{}"}, REUSED)
        trap.wait()

    def assert_the_new_entry_survives(self, new):
        self.link.thaw()
        # It finishes its batch first, and so comes to the acknowledgement.
        self.drainer.stop()
        assert self.stored() == ["both", "old"]
        self.stack.hookwell(new, self.db).drain("claim_after = 100ms")
        assert self.stored() == ["both", "new", "old"]

    def stored(self):
        return self.db.column("SELECT id FROM hookwell.events ORDER BY id")


def stop_replicating(primary):
    """Lets the replica catch up, and then keeps it away."""
    catch_up = primary.client.pipeline(transaction=False)
    assert catch_up.publish("test", "").wait(1, 20_000).execute()[1] == 1
    primary.client.execute_command("ACL", "SETUSER", "default", "-psync",
                                   "-sync")
    primary.client.client_kill_filter(_type="slave")


def reuse_the_id(new):
    """Another drainer has read the new entry, and died before storing it."""
    atomic = new.client.pipeline()
    atomic.xadd(new.key("q"), {"id": "new", "body": "{}"}, REUSED)
    atomic.xreadgroup("postgres", "another", {new.key("q"): ">"})
    atomic.execute()


def test_an_old_id_is_not_acknowledged_where_sentinel_points(stack, db):
    group = stack.sentinel()
    midway = Midway(stack, group.url, group.primary(), db)
    new = group.failover()
    reuse_the_id(new)
    # The drainer asks Sentinel again once its answer is half a second old.
    # Any sooner, it would go to the old primary, which would prove nothing.
    time.sleep(1)
    midway.assert_the_new_entry_survives(new)


def test_an_old_id_is_not_acknowledged_after_the_address_has_moved(stack, db):
    old = stack.redis()
    new = stack.replica(old)
    address = stack.proxy(old)
    midway = Midway(stack, address.url(old), old, db)
    new.client.replicaof("NO", "ONE")
    reuse_the_id(new)
    address.target = new.port
    address.cut()
    midway.assert_the_new_entry_survives(new)
