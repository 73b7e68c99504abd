#!/usr/bin/env bash
# Installs llama.cpp and a small model that can call tools, for the live tests of local models.
# That is a 3.4 GB download and minutes of inference, so it happens only with LANYARD_TEST_LLAMA=1.
# Needs micromamba and python3. The model is SmolLM2 by Hugging Face, under the Apache 2.0 licence.
set -euo pipefail

[ "${LANYARD_TEST_LLAMA:-}" = 1 ] || exit 0
converter=$(cd "$(dirname "$0")" && pwd)/llama/to_gguf.py
folder=${LANYARD_TEST_TOOLS:-$HOME/.cache/lanyard-test-tools}/llama
mkdir -p "$folder"
cd "$folder"

if [ ! -x llama/bin/llama-server ]; then
  micromamba create --quiet --yes --prefix ./llama --channel conda-forge 'llama.cpp=9222=cpu*'
fi

if [ ! -f smollm2.gguf ]; then
  python3 -m venv venv
  venv/bin/pip install --quiet gguf==0.19.0 huggingface_hub==2.9.0
  venv/bin/hf download HuggingFaceTB/SmolLM2-1.7B-Instruct --local-dir weights \
    config.json tokenizer.json tokenizer_config.json model.safetensors
  venv/bin/python "$converter" weights unfinished.gguf
  mv unfinished.gguf smollm2.gguf
  rm -r weights
fi
