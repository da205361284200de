"""What a Rollout that has not ended says about itself, in its status and in Events."""

from rollyard.attempts.starting import STILL_STARTING, UNTIMED
from rollyard.controller.pods.image_check import INSPECTING
from rollyard.controller.pods.network_check import CHECKING
from rollyard.controller.rollout.view import RolloutView
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.status import write_status
from rollyard.kube.client import ROLLOUTS

STARTING = STILL_STARTING.reason, STILL_STARTING.message
STORE_DOWN = "StoreUnavailable"
WAITING_FOR_CONTROL = "WaitingForControl"


async def show(context: Context, rollout: RolloutView, reason: str, message: str) -> None:
    """Writes the status, and announces a reason that is new."""
    news = reason != rollout.reason
    rollout.status.message = message
    rollout.item = await write_status(context, ROLLOUTS, rollout.item, rollout.status, reason)
    if news and reason == "Running" and (attempt := rollout.attempt):
        announce(
            context, rollout, "Started", f"attempt {attempt.number} is running in pod {attempt.pod_name}"
        )
    elif news and reason != STARTING[0]:
        announce(
            context,
            rollout,
            reason,
            message,
            warning=reason not in (*UNTIMED, CHECKING, INSPECTING, WAITING_FOR_CONTROL),
        )


def announce(
    context: Context, rollout: RolloutView, reason: str, message: str, *, warning: bool = False
) -> None:
    """Posts an Event. Thousands saying that all is well with a Benchmark would only bury the warnings."""
    if rollout.shares_folder and not warning:
        context.events.log("Rollout", rollout.item, reason, message)
    else:
        context.events.post("Rollout", rollout.item, reason, message, warning=warning)
