from .annotated import annotation_in as annotation_in
from .downloads import PinnedFile as PinnedFile
from .gold import Gold as Gold
from .gold import find_gold_column as find_gold_column
from .gold import gold_in as gold_in
from .gold import parse_gold as parse_gold
