from .asking import Step as Step
from .asking import ask as ask
from .entity_analysis import analyse_entities as analyse_entities
from .relational_alignment import align_relations as align_relations
from .sentence_mapping import map_sentences as map_sentences
from .stories import check_language as check_language
