#!/bin/bash
# A model's settings, and its tokenizer.
# Image: python
set -euo pipefail

python3 -m pip install tokenizers
hf download distilbert/distilgpt2 config.json
python3 -c 'import tokenizers; tokenizers.Tokenizer.from_pretrained("distilbert/distilgpt2")'
