"""The one node whose routes may lead back."""

from headway.rules.node import SUCCESS, Handler, NodeConfig, Route, Site, rule_node


class LoopConfig(NodeConfig, frozen=True):
    pass


@rule_node("loop", {SUCCESS: "The message."})
def loop(config: LoopConfig, site: Site) -> Handler:
    """Lead back to an earlier node, which no other route may.

    A message that never leaves the loop becomes a dead letter: once its run has waited 100 times
    for calls, delays and hops, or has made 10,000 branches without a wait. Each round is a branch.
    """
    # Only routes in a list always count as branches, and that count ends an endless loop.
    return lambda run, message: [Route(SUCCESS, message)]
