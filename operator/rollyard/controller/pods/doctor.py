"""The init container in which a Rollout of `rollyard doctor` makes its checks."""

from rollyard.api import names
from rollyard.formats.diagnosis import DIALECT_VARIABLE
from rollyard.kube.client import Object


def add_doctor(pod: Object, rollout: Object) -> None:
    """If the Rollout asks for it. It is the sidecar with another program, so it has the same keys."""
    dialect = rollout["metadata"].get("annotations", {}).get(names.DOCTOR_ANNOTATION)
    if dialect is None or not dialect.isalpha():
        return
    capture = next(each for each in pod["spec"]["containers"] if each["name"] == names.CAPTURE_CONTAINER)
    container = {key: value for key, value in capture.items() if key != "lifecycle"} | {
        "name": names.DOCTOR_CONTAINER,
        "command": ["python", "-m", "rollyard.sidecar.doctor"],
        "env": [*capture["env"], {"name": DIALECT_VARIABLE, "value": dialect}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    pod["spec"]["initContainers"] = [container, *pod["spec"].get("initContainers", ())]
