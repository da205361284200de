"""Takes a Rollout one step further, from whatever state it is found in: tidy, observe, decide, act."""

from rollyard.api import names
from rollyard.api.rollout import TERMINAL_PHASES
from rollyard.controller.pods.builds import Builds
from rollyard.controller.pods.image_check import ImageCheck
from rollyard.controller.pods.network_check import NetworkCheck
from rollyard.controller.rollout import controls, finalize
from rollyard.controller.rollout.act import Actor
from rollyard.controller.rollout.decide import decide
from rollyard.controller.rollout.observe import observe
from rollyard.controller.rollout.planning import Planner
from rollyard.controller.rollout.status import STORE_DOWN, show
from rollyard.controller.rollout.view import RolloutView
from rollyard.controller.runtime.context import Context
from rollyard.formats.codec import FormatError
from rollyard.kube.client import PODS, ROLLOUTS, Object
from rollyard.storage.store import StoreError


class RolloutReconciler:
    """One for the operator. It remembers nothing that a restart could not work out again."""

    def __init__(self, context: Context) -> None:
        self._context, self._planner = (
            context,
            Planner(context.now, NetworkCheck(context), Builds(context), ImageCheck(context)),
        )

    async def reconcile(self, namespace: str, name: str) -> float | None:
        """Returns the seconds after which to look again even if nothing changes."""
        context = self._context
        item = context.cache.get(ROLLOUTS, namespace, name)
        pod = None
        for each in context.cache.owned(PODS, namespace, ("Rollout", name)):
            if item and finalize.is_current(item, each):
                pod = each
            elif (delay := await finalize.let_go(context, item, each)) is not None:
                return delay
        if not item:
            return None
        if item["status"].get("phase") in TERMINAL_PHASES:
            if names.CONTROL_ANNOTATION in item["metadata"].get("annotations", {}):
                await controls.dismiss(context, item)
            return None
        try:
            observed = await observe(context, self._view(item), pod)
            action = decide(observed, context.now())
            return await Actor(context, self._planner, observed).act(action)
        except (StoreError, FormatError) as error:
            await self._wait_for_store(namespace, name, pod, error)
            raise

    def _view(self, item: Object) -> RolloutView:
        return RolloutView(item, self._context.tenants[item["metadata"]["namespace"]], self._context.settings)

    async def _wait_for_store(self, namespace: str, name: str, pod: Object | None, error: Exception) -> None:
        context = self._context
        overdue = pod and finalize.is_overdue(pod, context.now())
        # From the status as it was written: the step that failed may have left changes half made.
        item = context.cache.get(ROLLOUTS, namespace, name)
        if item and item["status"].get("phase") not in TERMINAL_PHASES:
            rollout = self._view(item)
            if pod and overdue and finalize.is_current(item, pod):
                # Or the attempt would get a second pod, while the first may still run on a lost node.
                rollout.status.phase = "Running"
            if overdue or rollout.reason != STORE_DOWN:
                await show(context, rollout, STORE_DOWN, f"waiting for the store: {error}")
        if pod and overdue:
            await finalize.release(context, pod)
