#!/bin/bash
# SWE-bench style: old pins, some of which have only an sdist.
# Image: python
set -euo pipefail

python3 -m venv /venv
printf '%s\n' docopt==0.6.2 termcolor==1.1.0 'click<8' pytz==2021.3 >/requirements.txt
/venv/bin/pip install -r /requirements.txt
/venv/bin/python -c 'import docopt, termcolor, click, pytz'
