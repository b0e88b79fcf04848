from .files import ShardFile as ShardFile
from .files import find_shards as find_shards
from .ray_data import annotate_on_ray as annotate_on_ray
from .ray_data import plan_workers as plan_workers
from .receipts import Receipt as Receipt
from .slicing import Shard as Shard
from .worker import ShardWorker as ShardWorker
from .worker import WorkOrder as WorkOrder
