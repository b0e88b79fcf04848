"""Encode sentences with sentence-transformers: peer_encoder.py SENTENCES"""

import json
import sys
from pathlib import Path

from sentence_transformers import SentenceTransformer

if __name__ == "__main__":
    model = SentenceTransformer("sentence-transformers/all-mpnet-base-v2").float()
    model.encode(json.loads(Path(sys.argv[1]).read_text()))
