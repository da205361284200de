"""Tasks in object storage.

    index.json, index/   which version each name has now
    commits/             the chain of pushes
    manifests/HEX.json   one version of one task, never changed or removed
    bundles/HEX.tar.gz   its files
    contexts/            the Dockerfiles and build contexts of environments that have no image

No key holds a task's name, so any name is safe.
"""

from rollyard.tasks.datasets.changes import PushPolicy
from rollyard.tasks.datasets.read import bundle_uri, manifest_uri, read_index, resolve
from rollyard.tasks.datasets.write import Pushed, push, upload

__all__ = ["PushPolicy", "Pushed", "bundle_uri", "manifest_uri", "push", "read_index", "resolve", "upload"]
