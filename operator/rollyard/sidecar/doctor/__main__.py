"""The program of the doctor's init container. Its termination message is the list of what it found."""

import asyncio
import os

from rollyard.formats import codec
from rollyard.formats.diagnosis import DIALECT_VARIABLE, Diagnosis, PodDiagnoses
from rollyard.sidecar.doctor.model import ModelChecks
from rollyard.sidecar.doctor.network import check_dns, check_store
from rollyard.sidecar.errors import AttemptFailed
from rollyard.sidecar.paths import PodPaths
from rollyard.sidecar.secrets import clean, find_secrets, read_model_secrets
from rollyard.sidecar.transfers import fetch_plan
from rollyard.storage.store import Store
from rollyard.util.redaction import Redactor

_MAX_MESSAGE_BYTES = 350  # so that all fit in a termination message


async def main(paths: PodPaths) -> None:
    plan, redactor = await fetch_plan(os.environ), Redactor(find_secrets(os.environ))
    if model := plan.agent.model:
        try:
            secrets = await read_model_secrets(paths.model_key, model)
        except AttemptFailed as error:
            found = [Diagnosis("key", "failed", *error.failure.message.rsplit(": ", 1))]
        else:
            checks = ModelChecks(model, plan.agent.capture, os.environ[DIALECT_VARIABLE], secrets, redactor)
            found = await checks.run()
    else:
        found = list(await asyncio.gather(check_dns(), check_store(Store(plan.store_options), plan.bundle)))
    for each in found:
        each.message = clean(each.message, redactor).encode()[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
    paths.termination_log.write_bytes(codec.encode(PodDiagnoses(found=found)))
    os._exit(0)  # a lookup that hangs would hold up an orderly exit


asyncio.run(main(PodPaths()))
