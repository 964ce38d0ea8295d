"""Clean-up for every test that uses the package in the test's own process."""

from agent_steps import _forwarder, _native, _watch


def close_package_senders() -> None:
    """The Python package retries what a stopped server did not take, and a later test may be given that port."""
    for forwarder in list(_forwarder._forwarders):
        forwarder.close()
    _native.forwarder.cache_clear()
    _watch._forwarder.cache_clear()
