"""Private servers and helpers for the tests, demo, drill and benchmark."""

from .builds import BUILD, PLAIN_BUILD, ROOT, SANITIZED, MissingBuild
from .client import Reply
from .drainer import Drainer, Hookwell
from .nginx import Nginx
from .postgres import Database, Postgres
from .process import Process, Result
from .proxy import Proxy
from .receiver import Answer, Receiver
from .redis import Redis
from .signing import SECRET, sign_github, sign_stripe
from .stack import Stack
from .topologies import Cluster, Sentinel
from .waiting import eventually

__all__ = [
    "BUILD", "PLAIN_BUILD", "ROOT", "SANITIZED", "SECRET", "Answer", "Cluster",
    "Database", "Drainer", "Hookwell", "MissingBuild", "Nginx", "Postgres",
    "Process", "Proxy", "Receiver", "Redis", "Reply", "Result", "Sentinel",
    "Stack", "eventually", "sign_github", "sign_stripe",
]
