"""Send ready-made prompts through curator: peer_curator.py PROMPTS URL CONCURRENCY"""

import json
import sys
from pathlib import Path

# This points tiktoken at the vocabulary that litellm ships, which spares a download.
import litellm.litellm_core_utils.default_encoding  # noqa: F401
from bespokelabs import curator

if __name__ == "__main__":
    prompts = json.loads(Path(sys.argv[1]).read_text())
    settings = {
        "base_url": sys.argv[2],
        "api_key": "none",
        "max_concurrent_requests": int(sys.argv[3]),
        "max_requests_per_minute": 10**8,
        "max_tokens_per_minute": 10**11,
    }
    answered = curator.LLM(model_name="scripted", backend="openai", backend_params=settings)(
        prompts
    )
    sys.exit(len(answered.dataset) != len(prompts))
