from rollyard.api.agent import AgentSpec as AgentSpec
from rollyard.api.rollout import DatasetTask as DatasetTask
from rollyard.api.rollout import InlineTask as InlineTask
from rollyard.client.batch import Batch as Batch
from rollyard.client.batch import BatchFailed as BatchFailed
from rollyard.client.client import Client as Client
from rollyard.client.groups import Group as Group
from rollyard.client.result import RolloutResult
from rollyard.client.specs import NameTaken as NameTaken
from rollyard.client.sync import SyncBatch as SyncBatch
from rollyard.client.sync import SyncClient as SyncClient
from rollyard.client.sync import SyncResult as SyncResult
from rollyard.client.tracker import Deleted as Deleted
from rollyard.util.errors import RollyardError as RollyardError

Result = RolloutResult

__version__: str
