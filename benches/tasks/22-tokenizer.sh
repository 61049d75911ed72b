#!/bin/bash
# Counting tokens with a model's own tokenizer.
# Image: python
set -euo pipefail

python3 -m pip install tokenizers
hf download distilbert/distilgpt2 config.json
python3 -c 'import tokenizers; assert len(tokenizers.Tokenizer.from_pretrained("distilbert/distilgpt2").encode("a b")) == 2'
